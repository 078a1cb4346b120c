// The DSP instructions of the Cortex-M4, M7 and M33, which take a register as two halves.
#pragma once

namespace {
namespace tuned {

#define TUNED_HAS_SHORTS
#define TUNED_HAS_SHORT_PRODUCTS
#define TUNED_HAS_BYTE_WINDOWS
constexpr int SHORT_LANES = 4, MOST_BYTE_WINDOWS = 1;

// One instruction widens every other byte of a word.
struct Shorts {
    std::uint32_t even, odd;
};

struct ShortSums {
    std::int32_t a, b, c, d;
};

template <int COUNT> TUNED_INLINE inline Shorts shorts(Lanes<COUNT>, const std::int8_t *from)
{
    const auto four = first_of<std::uint32_t, COUNT>(from);
    std::uint32_t even, odd;
    __asm__("sxtb16 %0, %1" : "=r"(even) : "r"(four));
    __asm__("sxtb16 %0, %1, ror #8" : "=r"(odd) : "r"(four));
    return {even, odd};
}

template <int COUNT, typename T>
TUNED_INLINE inline Shorts centred(Lanes<COUNT>, const T *from, std::int16_t zero)
{
    const auto four = first_of<std::uint32_t, COUNT>(from);
    const std::uint32_t both = std::uint16_t(-zero) * 0x10001u;
    std::uint32_t even, odd;
    if constexpr (std::is_signed_v<T>) {
        __asm__("sxtab16 %0, %1, %2" : "=r"(even) : "r"(both), "r"(four));
        __asm__("sxtab16 %0, %1, %2, ror #8" : "=r"(odd) : "r"(both), "r"(four));
    } else {
        __asm__("uxtab16 %0, %1, %2" : "=r"(even) : "r"(both), "r"(four));
        __asm__("uxtab16 %0, %1, %2, ror #8" : "=r"(odd) : "r"(both), "r"(four));
    }
    return {even, odd};
}

TUNED_INLINE inline Shorts operator-(Shorts x, Shorts y)
{
    __asm__("qsub16 %0, %0, %1" : "+r"(x.even) : "r"(y.even));
    __asm__("qsub16 %0, %0, %1" : "+r"(x.odd) : "r"(y.odd));
    return x;
}

TUNED_INLINE inline ShortSums short_sums(const std::int32_t *from)
{
    return {from[0], from[1], from[2], from[3]};
}

TUNED_INLINE inline ShortSums multiply_add(Shorts x, Shorts weight, ShortSums sums)
{
    __asm__("smlabb %0, %1, %2, %0" : "+r"(sums.a) : "r"(x.even), "r"(weight.even));
    __asm__("smlatt %0, %1, %2, %0" : "+r"(sums.c) : "r"(x.even), "r"(weight.even));
    __asm__("smlabb %0, %1, %2, %0" : "+r"(sums.b) : "r"(x.odd), "r"(weight.odd));
    __asm__("smlatt %0, %1, %2, %0" : "+r"(sums.d) : "r"(x.odd), "r"(weight.odd));
    return sums;
}

TUNED_INLINE inline Integers part_of(ShortSums x, int) { return Integers{x.a, x.b, x.c, x.d}; }

#ifndef TUNED_HAS_SCALAR_DOTS

#define TUNED_HAS_SCALAR_DOTS
// The rows take turns with a quad each, as its even pair and its odd pair.
constexpr Size words_of_rows(int height, Size quads) { return 2 * height * quads; }
constexpr bool ROWS_ARE_CENTRED = true;

template <int HEIGHT, typename T>
TUNED_KERNEL void prepare_row(const T *from, Size quads, std::int32_t zero, int number, Quad *rows)
{
    Quad *to = rows + 2 * number;
    const auto widen = [&](auto count) TUNED_INLINE {
        Shorts x[count.value];
        UNROLLED_FOR (int i = 0; i < count.value; ++i)
            x[i] = centred(Lanes<4>{}, from + 4 * i, zero);
        UNROLLED_FOR (int i = 0; i < count.value; ++i) {
            to[2 * i * HEIGHT] = x[i].even;
            to[2 * i * HEIGHT + 1] = x[i].odd;
        }
        from += 4 * count;
        to += 2 * HEIGHT * count;
    };
    const T *const end = from + 4 * quads;
    if (quads & 1)
        widen(Lanes<1>{});
    if (quads & 2)
        widen(Lanes<2>{});
    while (from != end)
        widen(Lanes<4>{});
}

// The tile takes all 14 registers, so no compiler can keep the rest of its state beside it. That is
// on the stack. The loop has eight quads, and is entered so that it ends with the last one.
// Loads that follow each other take one cycle each.
template <int PITCH> __attribute__((naked, noinline)) void dot_three_rows(const DotPanel &)
{
    __asm__(R"(
        push {r4-r11, lr}
        ldm r0, {r0-r5}             @ rows, quads, weights, starts, sums, columns
        rsb r6, r1, #0
        and r6, r6, #7
        add r6, r6, r6, lsl #1
        adr r7, 2f
        add r6, r7, r6, lsl #5      @ where to enter the loop: a quad has 96 bytes of code
        add r1, r1, r1, lsl #1
        add r1, r0, r1, lsl #3      @ the end of the rows
        add r5, r4, r5, lsl #2      @ the end of the first row of sums
        push {r0-r6}
    1:  ldr r6, [r3, #4]
        ldr r5, [r3], #8
        ldr r4, [sp, #24]
        str r3, [sp, #12]
        mov r7, r5
        mov r8, r6
        mov r9, r5
        mov r10, r6
        mov pc, r4
        .balign 4
    2:  .rept 8
        ldr.w r11, [r2, #4]
        ldr r12, [r2], %[pitch]
        ldr r1, [r0], #4
        ldr r3, [r0], #4
        sxtb16 r4, r12
        sxtb16 r12, r12, ror #8
        sxtb16 lr, r11
        sxtb16 r11, r11, ror #8
        smlad r5, r1, r4, r5
        smlad r6, r1, lr, r6
        smlad r5, r3, r12, r5
        smlad r6, r3, r11, r6
        ldr r1, [r0], #4
        ldr r3, [r0], #4
        smlad r7, r1, r4, r7
        smlad r8, r1, lr, r8
        smlad r7, r3, r12, r7
        smlad r8, r3, r11, r8
        ldr r1, [r0], #4
        ldr r3, [r0], #4
        smlad r9, r1, r4, r9
        smlad r10, r1, lr, r10
        smlad r9, r3, r12, r9
        smlad r10, r3, r11, r10
        .endr
        ldr r1, [sp, #4]
        cmp r0, r1
        bne 2b
        ldr r4, [sp, #16]
        ldr r0, [sp]
        ldr r2, [sp, #8]
        ldr r3, [sp, #12]
        ldr r1, [sp, #20]
        str r6, [r4, #4]
        str r7, [r4, #64]
        str r8, [r4, #68]
        str r9, [r4, #128]
        str r10, [r4, #132]
        str r5, [r4], #8
        add r2, r2, #8
        str r2, [sp, #8]
        str r4, [sp, #16]
        cmp r4, r1
        blo 1b
        add sp, sp, #28
        pop {r4-r11, pc}
    )"
            :
            : [pitch] "n"(PITCH));
}

template <int PITCH> TUNED_KERNEL void dot_one_row(const DotPanel &panel)
{
    ROLLED_FOR (Size column = 0; column < panel.columns; column += 4) {
        ShortSums sums = short_sums(panel.starts + column);
        const std::int8_t *weights = panel.weights + 4 * column;
        const Quad *const end = panel.rows + 2 * panel.quads;
        for (const Quad *x = panel.rows; x != end; x += 2, weights += PITCH) {
            const auto add = [&](std::int32_t &sum, int number) TUNED_INLINE {
                const Shorts weight = shorts(Lanes<4>{}, weights + 4 * number);
                __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(x[0]), "r"(weight.even));
                __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(x[1]), "r"(weight.odd));
            };
            add(sums.a, 0);
            add(sums.b, 1);
            keep_in_order();
            add(sums.c, 2);
            add(sums.d, 3);
        }
        std::memcpy(panel.sums[0] + column, &sums, sizeof sums);
    }
}

template <int HEIGHT, int PITCH> TUNED_INLINE inline void dot_panel(const DotPanel &panel)
{
    if constexpr (HEIGHT == 3)
        dot_three_rows<PITCH>(panel);
    else
        dot_one_row<PITCH>(panel);
}

#endif

} // namespace tuned
} // namespace
