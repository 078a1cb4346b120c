// Helium, on the Cortex-M55 and M85. It is all in assembly, since model.cpp hides it from the
// compiler. dsp.hpp and vfp.hpp do the rest.
//
// In a loop from dlstp to letp, the last step touches only the elements that are left.
#pragma once

#define TUNED_HELIUM ".arch_extension mve\n"
#define TUNED_HELIUM_FLOATS ".arch_extension mve.fp\n"
#define TUNED_Q0_TO_Q3 "d0", "d1", "d2", "d3", "d4", "d5", "d6", "d7"

namespace {
namespace tuned {

#define TUNED_HAS_SCALAR_DOTS
// The rows are signed bytes, and take turns with 16 of them each.
constexpr Size words_of_rows(int height, Size quads) { return height * ((quads + 3) & ~3); }
constexpr bool ROWS_ARE_CENTRED = false;

template <int HEIGHT, typename T>
TUNED_INLINE inline void prepare_row(const T *from, Size quads, std::int32_t, int number,
                                     Quad *rows)
{
    Quad *to = rows + 4 * number;
    __asm__ __volatile__(
        TUNED_HELIUM R"(
        vmov.i8 q1, %[flip]
        dlstp.32 lr, %[quads]
    1:  vldrb.u8 q0, [%[from]], #16
        veor q0, q0, q1
        vstrb.8 q0, [%[to]], %[step]
        letp lr, 1b
    )"
        : [from] "+r"(from), [to] "+r"(to)
        : [quads] "r"(quads), [flip] "n"(std::is_signed_v<T> ? 0 : 128), [step] "n"(16 * HEIGHT)
        : TUNED_Q0_TO_Q3, "lr", "memory");
}

// Two columns at a time. Four quads of one are gathered, and each sum needs an even register.
template <int HEIGHT, int PITCH> __attribute__((naked, noinline)) void dot_panel(const DotPanel &)
{
    __asm__(TUNED_HELIUM R"(
        push {r4-r11, lr}
        vpush {d8, d9}
        ldm r0, {r3, r5, r6, r7, r9, r11}   @ rows, quads, weights, starts, sums, columns
        add r11, r9, r11, lsl #2            @ the end of the first row of sums
        movs r0, #0
        vidup.u32 q4, r0, #1
        movs r0, %[pitch]
        vmul.i32 q4, q4, r0
        sub r6, r6, r0, lsl #2
        vadd.i32 q4, q4, r6                 @ where the quads before the first four would be
        mov r12, #8
    1:  ldrd r0, r2, [r7], #8
        .if %c[height] == 3
        mov r4, r0
        mov r6, r2
        mov r8, r0
        mov r10, r2
        .endif
        mov r1, r3
        vmov q3, q4
        dlstp.32 lr, r5
    2:  vldrw.u32 q0, [q3, %[step]]!
        vldrb.u8 q2, [r1], #16
        vmlava.s8 r0, q2, q0
        vldrw.u32 q1, [q3, #4]
        vmlava.s8 r2, q2, q1
        .if %c[height] == 3
        vldrb.u8 q2, [r1], #16
        vmlava.s8 r4, q2, q0
        vmlava.s8 r6, q2, q1
        vldrb.u8 q2, [r1], #16
        vmlava.s8 r8, q2, q0
        vmlava.s8 r10, q2, q1
        .endif
        letp lr, 2b
        .if %c[height] == 3
        strd r4, r6, [r9, #64]
        strd r8, r10, [r9, #128]
        .endif
        strd r0, r2, [r9], #8
        vadd.i32 q4, q4, r12
        cmp r9, r11
        blo 1b
        vpop {d8, d9}
        pop {r4-r11, pc}
    )"
            :
            : [height] "n"(HEIGHT), [pitch] "n"(PITCH), [step] "n"(4 * PITCH));
}

#define TUNED_HAS_WINDOW_SUMS
// Of eight channels, or the first COUNT of them. The products come as the even and the odd ones.
template <int COUNT, Size PIXEL_STEP, Size WEIGHT_STEP, typename T>
TUNED_INLINE inline void sum_window(const ByteWindow<T> &window, Size channel, std::int32_t *sums)
{
    const T *pixel = window.pixels + channel;
    const std::int8_t *weight = window.weights + channel;
    Size lines = window.lines;
    __asm__ __volatile__(
        TUNED_HELIUM R"(
        vld20.32 {q0, q1}, [%[bias]]
        vld21.32 {q0, q1}, [%[bias]]
        .if %c[count] < 8
        mov lr, %[count]
        vctp.16 lr
        .endif
    1:  dls lr, %[taps]
    2:  .if %c[count] < 8
        vpst
        .if %c[is_signed]
        vldrbt.s16 q2, [%[pixel]]
        .else
        vldrbt.u16 q2, [%[pixel]]
        .endif
        .elseif %c[is_signed]
        vldrb.s16 q2, [%[pixel]]
        .else
        vldrb.u16 q2, [%[pixel]]
        .endif
        vsub.i16 q2, q2, %[zero]
        vldrb.s16 q3, [%[weight]]
        vmullb.s16 q4, q2, q3
        add %[pixel], %[pixel_step]
        vadd.i32 q0, q0, q4
        vmullt.s16 q4, q2, q3
        add %[weight], %[weight_step]
        vadd.i32 q1, q1, q4
        le lr, 2b
        add %[pixel], %[to_next_line]
        add %[weight], %[to_next_weights]
        subs %[lines], #1
        bne 1b
        vst20.32 {q0, q1}, [%[sums]]
        vst21.32 {q0, q1}, [%[sums]]
    )"
        : [pixel] "+&l"(pixel), [weight] "+&l"(weight), [lines] "+&r"(lines)
        : [bias] "r"(window.bias + channel), [sums] "r"(sums), [taps] "r"(window.taps),
          [zero] "r"(window.zero), [pixel_step] "rI"(PIXEL_STEP), [weight_step] "rI"(WEIGHT_STEP),
          [to_next_line] "r"(window.to_next_line), [to_next_weights] "r"(window.to_next_weights),
          [count] "n"(COUNT), [is_signed] "n"(int(std::is_signed_v<T>))
        : TUNED_Q0_TO_Q3, "d8", "d9", "lr", "cc", "memory");
}

#ifdef DOCTOR_HELIUM_FLOATS

#define TUNED_HAS_ROW_REQUANTIZING
// A denormal that this drops would have been rounded to 0 anyway.
template <int LOW, int HIGH, bool HAS_ONE_SCALE>
TUNED_INLINE inline void requantize_row(void *to, const std::int32_t *sums, Size count,
                                        const float *scales, std::int32_t zero)
{
    __asm__ __volatile__(TUNED_HELIUM_FLOATS R"(
        vdup.32 q2, %[low]
        vdup.32 q3, %[high]
        .if %c[has_one_scale]
        ldr lr, [%[scales]]
        vdup.32 q1, lr
        .endif
        dlstp.32 lr, %[count]
    1:  vldrw.u32 q0, [%[sums]], #16
        vcvt.f32.s32 q0, q0
        .if !%c[has_one_scale]
        vldrw.u32 q1, [%[scales]], #16
        .endif
        vmul.f32 q0, q0, q1
        vcvtn.s32.f32 q0, q0
        vqadd.s32 q0, q0, %[zero]
        vmax.s32 q0, q0, q2
        vmin.s32 q0, q0, q3
        vstrb.32 q0, [%[to]], #4
        letp lr, 1b
    )"
                         : [to] "+&l"(to), [sums] "+&r"(sums), [scales] "+&r"(scales)
                         : [count] "r"(count), [zero] "r"(zero), [low] "r"(LOW), [high] "r"(HIGH),
                           [has_one_scale] "n"(int(HAS_ONE_SCALE))
                         : TUNED_Q0_TO_Q3, "lr", "memory");
}

#ifndef DOCTOR_KEEPS_DENORMALS

#define TUNED_HAS_RUN_PRODUCTS
template <Size PITCH>
TUNED_INLINE inline void add_run(void *sums, const float *const (&rows)[4], const float *weights,
                                 Size length)
{
    const float *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
    std::uint32_t x;
    __asm__ __volatile__(TUNED_HELIUM_FLOATS R"(
        vldm %[sums], {d0-d7}
        dls lr, %[length]
    1:  vldrw.u32 q4, [%[weights]], %[pitch]
        ldr %[x], [%[a]], #4
        vfma.f32 q0, q4, %[x]
        ldr %[x], [%[b]], #4
        vfma.f32 q1, q4, %[x]
        ldr %[x], [%[c]], #4
        vfma.f32 q2, q4, %[x]
        ldr %[x], [%[d]], #4
        vfma.f32 q3, q4, %[x]
        le lr, 1b
        vstm %[sums], {d0-d7}
    )"
                         : [a] "+&r"(a), [b] "+&r"(b), [c] "+&r"(c), [d] "+&r"(d),
                           [weights] "+&r"(weights), [x] "=&r"(x)
                         : [sums] "r"(sums), [length] "r"(length), [pitch] "n"(4 * PITCH)
                         : TUNED_Q0_TO_Q3, "d8", "d9", "lr", "memory");
}

#endif
#endif

} // namespace tuned
} // namespace
