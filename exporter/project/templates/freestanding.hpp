// The little that the kernels use of the C++ library. Firmware may have none of its headers:
// Zephyr's minimal library, for one, has only <cstddef>, <cstdint> and <new>.
#include <assert.h>
#include <float.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

namespace freestanding {
inline namespace {

using ::int16_t, ::int32_t, ::int64_t, ::int8_t, ::uint16_t, ::uint32_t, ::uint64_t, ::uint8_t;
using ::memcpy, ::memset, ::ptrdiff_t, ::size_t, ::uintptr_t;
using nullptr_t = decltype(nullptr);

template <typename T, T VALUE> struct integral_constant {
    static constexpr T value = VALUE;
    constexpr operator T() const { return VALUE; }
};
using true_type = integral_constant<bool, true>;
using false_type = integral_constant<bool, false>;

template <bool, typename T = void> struct enable_if {
};
template <typename T> struct enable_if<true, T> {
    using type = T;
};
template <bool IF, typename T = void> using enable_if_t = typename enable_if<IF, T>::type;

template <bool, typename Then, typename> struct conditional {
    using type = Then;
};
template <typename Then, typename Else> struct conditional<false, Then, Else> {
    using type = Else;
};
template <bool IF, typename Then, typename Else>
using conditional_t = typename conditional<IF, Then, Else>::type;

template <typename T> T by_value(T);
template <typename T> T &&instance();
template <typename T> using decay_t = decltype(by_value(instance<T>()));

template <typename, typename> struct is_same : false_type {
};
template <typename T> struct is_same<T, T> : true_type {
};
template <typename A, typename B> constexpr bool is_same_v = is_same<A, B>::value;
template <typename T, typename... Types>
constexpr bool is_among = (is_same_v<const T, const Types> || ...);

template <typename T> constexpr bool is_floating_point_v = is_among<T, float, double>;
template <typename T>
constexpr bool is_unsigned_v =
    is_among<T, bool, unsigned char, unsigned short, unsigned, unsigned long, unsigned long long>;
template <typename T>
constexpr bool is_signed_v = is_among<T, signed char, short, int, long, long long, float, double>;
template <typename T>
constexpr bool is_integral_v = (is_signed_v<T> || is_unsigned_v<T>)&&!is_floating_point_v<T>;

template <typename T> struct is_floating_point : integral_constant<bool, is_floating_point_v<T>> {
};
template <typename T> struct is_unsigned : integral_constant<bool, is_unsigned_v<T>> {
};
template <typename T> struct is_signed : integral_constant<bool, is_signed_v<T>> {
};
template <typename T> struct is_integral : integral_constant<bool, is_integral_v<T>> {
};

template <typename T> struct numeric_limits {
    static constexpr T max()
    {
        if constexpr (is_floating_point_v<T>)
            return T(sizeof(T) == sizeof(float) ? FLT_MAX : DBL_MAX);
        else
            return T(UINT64_MAX >> (64 - 8 * sizeof(T) + is_signed_v<T>));
    }
    static constexpr T lowest() { return is_signed_v<T> ? T(-max() - is_integral_v<T>) : T(0); }
    static constexpr T min()
    {
        if constexpr (is_floating_point_v<T>)
            return T(sizeof(T) == sizeof(float) ? FLT_MIN : DBL_MIN);
        else
            return lowest();
    }
    static constexpr T infinity() { return is_floating_point_v<T> ? T(__builtin_inff()) : T(0); }
    static constexpr T quiet_NaN() { return T(__builtin_nanf("")); }
};

template <typename T, T... VALUES> struct integer_sequence {
};
template <size_t... VALUES> using index_sequence = integer_sequence<size_t, VALUES...>;
#ifdef __clang__
template <typename T, T COUNT>
using make_integer_sequence = __make_integer_seq<integer_sequence, T, COUNT>;
#else
template <typename T, T COUNT>
using make_integer_sequence = integer_sequence<T, __integer_pack(COUNT)...>;
#endif
template <size_t COUNT> using make_index_sequence = make_integer_sequence<size_t, COUNT>;

// Aidge's kernels name these in their forms for integers, which no export of doctor's calls.
template <typename> struct make_unsigned;
template <typename, size_t> struct array;
template <typename> void begin();
template <typename> void end();
template <typename> void distance();
template <typename> void lower_bound();

// In float for floats, and otherwise in double.
#define DOCTOR_FROM_LIBM(name)                                                                     \
    template <typename... T> constexpr auto name(T... x)                                           \
    {                                                                                              \
        if constexpr ((is_same_v<T, float> && ...))                                                \
            return __builtin_##name##f(x...);                                                      \
        else                                                                                       \
            return __builtin_##name(double(x)...);                                                 \
    }
// clang-format off
DOCTOR_FROM_LIBM(acos) DOCTOR_FROM_LIBM(acosh) DOCTOR_FROM_LIBM(asin) DOCTOR_FROM_LIBM(asinh)
DOCTOR_FROM_LIBM(atan) DOCTOR_FROM_LIBM(atanh) DOCTOR_FROM_LIBM(ceil) DOCTOR_FROM_LIBM(cos)
DOCTOR_FROM_LIBM(cosh) DOCTOR_FROM_LIBM(erf) DOCTOR_FROM_LIBM(exp) DOCTOR_FROM_LIBM(fabs)
DOCTOR_FROM_LIBM(floor) DOCTOR_FROM_LIBM(fma) DOCTOR_FROM_LIBM(fmax) DOCTOR_FROM_LIBM(fmin)
DOCTOR_FROM_LIBM(fmod) DOCTOR_FROM_LIBM(log) DOCTOR_FROM_LIBM(nearbyint) DOCTOR_FROM_LIBM(pow)
DOCTOR_FROM_LIBM(rint) DOCTOR_FROM_LIBM(round) DOCTOR_FROM_LIBM(sin) DOCTOR_FROM_LIBM(sinh)
DOCTOR_FROM_LIBM(sqrt) DOCTOR_FROM_LIBM(tan) DOCTOR_FROM_LIBM(tanh)
    // clang-format on

    template <typename T>
    constexpr T abs(T x)
{
    return x <= 0 ? T(0) - x : x;
}
template <typename T> constexpr T min(T a, T b) { return b < a ? b : a; }
template <typename T> constexpr T max(T a, T b) { return a < b ? b : a; }
template <typename T> constexpr T clamp(T x, T low, T high) { return min(max(x, low), high); }

template <typename T> void swap(T &a, T &b)
{
    const T first = a;
    a = b;
    b = first;
}

template <typename T> void swap_ranges(T *first, T *end, T *other)
{
    while (first != end)
        swap(*first++, *other++);
}

template <typename From, typename To> void copy_n(const From *from, size_t count, To *to)
{
    for (size_t i = 0; i < count; ++i)
        to[i] = from[i];
}

template <typename T, typename Value> void fill_n(T *to, size_t count, Value value)
{
    for (size_t i = 0; i < count; ++i)
        to[i] = value;
}

template <typename T> void iota(T *first, T *end, int value)
{
    while (first != end)
        *first++ = value++;
}

template <typename T> T inner_product(const T *first, const T *end, const T *other, T sum)
{
    while (first != end)
        sum += *first++ * *other++;
    return sum;
}

template <typename T, typename Test> bool none_of(const T *first, const T *end, Test test)
{
    while (first != end && !test(*first))
        ++first;
    return first == end;
}

struct Less {
    template <typename T> bool operator()(T a, T b) const { return a < b; }
};

template <typename T, typename Order = Less>
bool lexicographical_compare(const T *a, const T *a_end, const T *b, const T *b_end,
                             Order precedes = {})
{
    for (; a != a_end && b != b_end; ++a, ++b)
        if (precedes(*a, *b) || precedes(*b, *a))
            return precedes(*a, *b);
    return b != b_end;
}

// In a heap, no element precedes one of its two children.
template <typename T, typename Order>
void sink_into_heap(T *heap, ptrdiff_t size, ptrdiff_t parent, Order precedes)
{
    for (ptrdiff_t child; (child = 2 * parent + 1) < size; parent = child) {
        if (child + 1 < size && precedes(heap[child], heap[child + 1]))
            ++child;
        if (!precedes(heap[parent], heap[child]))
            return;
        swap(heap[parent], heap[child]);
    }
}

template <typename T, typename Order> void make_heap(T *heap, T *end, Order precedes)
{
    for (ptrdiff_t parent = (end - heap) / 2 - 1; parent >= 0; --parent)
        sink_into_heap(heap, end - heap, parent, precedes);
}

template <typename T, typename Order> void push_heap(T *heap, T *end, Order precedes)
{
    ptrdiff_t child = end - heap - 1;
    for (; child > 0 && precedes(heap[(child - 1) / 2], heap[child]); child = (child - 1) / 2)
        swap(heap[(child - 1) / 2], heap[child]);
}

template <typename T, typename Order> void pop_heap(T *heap, T *end, Order precedes)
{
    swap(heap[0], end[-1]);
    sink_into_heap(heap, end - heap - 1, 0, precedes);
}

template <typename T, typename Order> void sort_heap(T *heap, T *end, Order precedes)
{
    for (; end - heap > 1; --end)
        pop_heap(heap, end, precedes);
}

template <typename T, typename Order = Less> void sort(T *first, T *end, Order precedes = {})
{
    make_heap(first, end, precedes);
    sort_heap(first, end, precedes);
}

} // namespace
} // namespace freestanding
