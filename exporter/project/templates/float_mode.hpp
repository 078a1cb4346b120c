// A program that is linked with -ffast-math or -Ofast starts with tiny numbers flushed to zero.
// The model was verified without that, so each call runs in IEEE's default mode.
#pragma once

#include <cstdint>

namespace {

#if defined(__SSE__)
using FloatControl = unsigned;
constexpr FloatControl NOT_IEEE = 0x8040 | 0x6000; // flush to zero, and the rounding direction

inline FloatControl float_control() { return __builtin_ia32_stmxcsr(); }
inline void set_float_control(FloatControl bits) { __builtin_ia32_ldmxcsr(bits); }
#elif defined(__aarch64__)
using FloatControl = std::uint64_t;
constexpr FloatControl NOT_IEEE = 1 << 24 | 3 << 22;

inline FloatControl float_control()
{
    FloatControl bits;
    __asm__ __volatile__("mrs %0, fpcr" : "=r"(bits));
    return bits;
}

inline void set_float_control(FloatControl bits)
{
    __asm__ __volatile__("msr fpcr, %0" : : "r"(bits) : "memory");
}
#elif defined(__ARM_FP)
using FloatControl = std::uint32_t;
constexpr FloatControl NOT_IEEE = 1 << 24 | 3 << 22;

inline FloatControl float_control()
{
    FloatControl bits;
    __asm__ __volatile__("vmrs %0, fpscr" : "=r"(bits));
    return bits;
}

inline void set_float_control(FloatControl bits)
{
    __asm__ __volatile__("vmsr fpscr, %0" : : "r"(bits) : "memory");
}
#else
using FloatControl = unsigned;
constexpr FloatControl NOT_IEEE = 0;

inline FloatControl float_control() { return 0; }
inline void set_float_control(FloatControl) {}
#endif

// Returns the caller's mode, for `leave_ieee_mode`.
inline FloatControl enter_ieee_mode()
{
    const FloatControl callers = float_control();
    if (callers & NOT_IEEE)
        set_float_control(callers & ~NOT_IEEE);
    return callers;
}

inline void leave_ieee_mode(FloatControl callers)
{
    if (callers & NOT_IEEE)
        set_float_control(callers);
}

} // namespace
