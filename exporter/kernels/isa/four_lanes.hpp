// The vectors of every processor but x86 with AVX2. The compiler maps them to what it has, down to
// single floats.
#pragma once

namespace {
namespace tuned {

constexpr int LANES = 4;
typedef float Vector __attribute__((vector_size(16)));
typedef std::int32_t Integers __attribute__((vector_size(16)));
typedef std::uint32_t Wrapping __attribute__((vector_size(16)));

} // namespace tuned
} // namespace
