// Chooses the headers of the instruction sets. No other file asks which processor this is.
//
// A Vector has LANES floats. Integers are as wide, and so are Wrapping, for sums that may overflow
// on their way. portable.hpp lists all else that a header may define.
//
// Products are fused into sums only where a kernel says so, and nothing is regrouped. So a value
// has the same bits whichever tile or thread computes it.
#pragma once

#include "kernels/isa/basics.hpp"

#if defined(__AVX2__) && defined(__FMA__)
#if defined(__AVX512BW__) && defined(__AVX512VL__)
#include "kernels/isa/avx512.hpp"
#else
#include "kernels/isa/avx2.hpp"
#endif
#include "kernels/isa/x86_dots.hpp"
#else
#include "kernels/isa/four_lanes.hpp"
#endif

#if defined(__aarch64__)
#include "kernels/isa/neon64.hpp"
#elif defined(__ARM_NEON)
#include "kernels/isa/neon32.hpp"
#elif defined(__ARM_FEATURE_SIMD32)
#ifdef DOCTOR_HELIUM
#include "kernels/isa/helium.hpp"
#endif
#include "kernels/isa/dsp.hpp"
#endif

#ifdef __ARM_NEON
#include "kernels/isa/neon_bytes.hpp"
#endif
#ifdef __arm__
#include "kernels/isa/vfp.hpp"
#endif

#include "kernels/isa/portable.hpp"
