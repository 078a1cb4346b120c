// LSTM, GRU and RNN with ONNX's layout 0 and default activations. Optional tensors may be null.
#pragma once

#include "kernels/common/plain.hpp"

namespace {
namespace own {

enum class Direction { forward, reverse, bidirectional };

struct Sequence {
    Size steps, batch, inputs;
    Direction direction;
    float clip;     // bounds what goes into each activation; zero for no bound
    float *scratch; // two sets of gates and four states
    const std::int32_t *lengths;

    float bound(float x) const { return clip > 0 ? std::clamp(x, -clip, clip) : x; }
    float tanh(float x) const { return std::tanh(bound(x)); }
    float sigmoid(float x) const { return 1 / (1 + std::exp(-bound(x))); }
};

// One direction's weights for one operand: y = rows of the matrix times x, plus their biases.
struct Affine {
    const float *matrix, *bias;
    Size columns;

    void apply(Size first, Size end, const float *x, float *y) const
    {
        for (Size row = first; row < end; ++row) {
            float sum = bias ? bias[row] : 0;
            for (Size column = 0; column < columns; ++column)
                sum += matrix[row * columns + column] * x[column];
            y[row] = sum;
        }
    }
};

struct States {
    const float *initial_h, *initial_c;
    float *every_h, *last_h, *last_c;
};

// Calls cell(direction, W x + bias, the recurrent weights, h, c, spare) for each step of each
// sequence. `spare` has room for a set of gates and two states.
template <Size HIDDEN, Size GATES, typename Cell>
void unroll(const Sequence &s, const float *x, const float *w, const float *r, const float *b,
            States states, Cell cell)
{
    constexpr Size ROWS = GATES * HIDDEN;
    float *h = s.scratch, *c = h + HIDDEN, *from_x = c + HIDDEN, *spare = from_x + ROWS;
    const Size directions = s.direction == Direction::bidirectional ? 2 : 1;
    for (Size lane = 0; lane < directions * s.batch; ++lane) {
        const Size d = lane / s.batch;
        const Affine input = {w + d * ROWS * s.inputs, b ? b + 2 * d * ROWS : b, s.inputs};
        const Affine hidden = {r + d * ROWS * HIDDEN, b ? input.bias + ROWS : b, HIDDEN};
        std::fill_n(h, 2 * HIDDEN, 0.0f);
        const Size used = s.lengths ? s.lengths[lane % s.batch] : s.steps;
        if (states.initial_h && used > 0)
            std::copy_n(states.initial_h + lane * HIDDEN, HIDDEN, h);
        if (states.initial_c && used > 0)
            std::copy_n(states.initial_c + lane * HIDDEN, HIDDEN, c);
        for (Size step = 0; step < s.steps; ++step) {
            const Size t = d || s.direction == Direction::reverse ? s.steps - 1 - step : step;
            const Size place = (t * directions * s.batch + lane) * HIDDEN;
            if (t >= used) {
                if (states.every_h)
                    std::fill_n(states.every_h + place, HIDDEN, 0.0f);
                continue;
            }
            input.apply(0, ROWS, x + (t * s.batch + lane % s.batch) * s.inputs, from_x);
            cell(d, from_x, hidden, h, c, spare);
            if (states.every_h)
                std::copy_n(h, HIDDEN, states.every_h + place);
        }
        if (states.last_h)
            std::copy_n(h, HIDDEN, states.last_h + lane * HIDDEN);
        if (states.last_c)
            std::copy_n(c, HIDDEN, states.last_c + lane * HIDDEN);
    }
}

template <Size H>
void rnn(Sequence s, const float *x, const float *w, const float *r, const float *b,
         const float *initial_h, float *y, float *last_h)
{
    auto cell = [&](Size, const float *from_x, const Affine &hidden, float *h, float *,
                    float *from_h) {
        hidden.apply(0, H, h, from_h);
        for (Size i = 0; i < H; ++i)
            h[i] = s.tanh(from_x[i] + from_h[i]);
    };
    unroll<H, 1>(s, x, w, r, b, {initial_h, nullptr, y, last_h, nullptr}, cell);
}

// The gates' order is update, reset, candidate.
template <Size H>
void gru(Sequence s, bool linear_before_reset, const float *x, const float *w, const float *r,
         const float *b, const float *initial_h, float *y, float *last_h)
{
    auto cell = [&](Size, const float *from_x, const Affine &hidden, float *h, float *,
                    float *from_h) {
        float *reset = from_h + 3 * H, *kept = reset + H;
        hidden.apply(0, 2 * H, h, from_h);
        for (Size i = 0; i < H; ++i) {
            reset[i] = s.sigmoid(from_x[H + i] + from_h[H + i]);
            kept[i] = linear_before_reset ? h[i] : reset[i] * h[i];
        }
        hidden.apply(2 * H, 3 * H, kept, from_h);
        for (Size i = 0; i < H; ++i) {
            const float update = s.sigmoid(from_x[i] + from_h[i]);
            const float past = (linear_before_reset ? reset[i] : 1) * from_h[2 * H + i];
            h[i] = (1 - update) * s.tanh(from_x[2 * H + i] + past) + update * h[i];
        }
    };
    unroll<H, 3>(s, x, w, r, b, {initial_h, nullptr, y, last_h, nullptr}, cell);
}

// The gates' order is input, output, forget, candidate; the first three can have peepholes.
template <Size H>
void lstm(Sequence s, bool input_forget, const float *x, const float *w, const float *r,
          const float *b, const float *initial_h, const float *initial_c, const float *peepholes,
          float *y, float *last_h, float *last_c)
{
    auto cell = [&](Size d, const float *from_x, const Affine &hidden, float *h, float *c,
                    float *from_h) {
        hidden.apply(0, 4 * H, h, from_h);
        for (Size i = 0; i < H; ++i) {
            auto gate = [&](Size number) {
                const Size row = number * H + i;
                const float peep = peepholes ? peepholes[d * 3 * H + row] * c[i] : 0;
                return s.sigmoid(from_x[row] + from_h[row] + peep);
            };
            const float input = gate(0), forget = input_forget ? 1 - input : gate(2);
            c[i] = forget * c[i] + input * s.tanh(from_x[3 * H + i] + from_h[3 * H + i]);
            h[i] = gate(1) * std::tanh(c[i]);
        }
    };
    unroll<H, 4>(s, x, w, r, b, {initial_h, initial_c, y, last_h, last_c}, cell);
}

// As DynamicQuantizeLinear and then DequantizeLinear would.
inline void round_to_bytes(Size count, float *x)
{
    float low = 0, high = 0;
    for (Size i = 0; i < count; ++i) {
        low = std::min(low, x[i]);
        high = std::max(high, x[i]);
    }
    const float step = (high - low) / 255, scale = step > 0 ? step : 1;
    const float zero = std::nearbyint(-low / scale);
    for (Size i = 0; i < count; ++i)
        x[i] = std::clamp(std::nearbyint(x[i] / scale), -zero, 255 - zero) * scale;
}

// Forwards only. The states of the whole batch share a scale.
template <Size H>
void rounded_lstm(Sequence s, const float *x, const float *w, const float *r, const float *b,
                  const float *initial_h, const float *initial_c, const float *peepholes, float *y,
                  float *h, float *c)
{
    const Size steps = s.steps, states = s.batch * H;
    s.steps = 1;
    std::copy_n(initial_h, states, h);
    std::copy_n(initial_c, states, c);
    for (Size t = 0; t < steps; ++t) {
        round_to_bytes(states, h);
        const float *row = x + t * s.batch * s.inputs;
        lstm<H>(s, false, row, w, r, b, h, c, peepholes, y + t * states, h, c);
    }
}

} // namespace own
} // namespace
