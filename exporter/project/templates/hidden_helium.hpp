// The compiler must not choose Helium by itself. It drops denormal floats, and GCC 12 computes
// comparisons wrongly with it. This comes before any function, so that all can still be inlined.
#if defined(__ARM_FEATURE_MVE) && !defined(DOCTOR_HELIUM)
#define DOCTOR_HELIUM
#if __ARM_FEATURE_MVE & 2
#define DOCTOR_HELIUM_FLOATS
#endif
#ifdef __clang__
#error "with Clang, add +nomve to -mcpu: the model is then right, but does not use Helium"
#elif __ARM_FP & 8
#pragma GCC target("arch=armv8.1-m.main+dsp+fp.dp")
#elif defined(__ARM_FP)
#pragma GCC target("arch=armv8.1-m.main+dsp+fp")
#else
#pragma GCC target("arch=armv8.1-m.main+dsp")
#endif
#endif
