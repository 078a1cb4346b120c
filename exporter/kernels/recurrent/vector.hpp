// One direction of an LSTM, GRU or RNN, with ONNX's default activations.
//
// What the input adds to the gates is a product of its own, made beforehand for all the steps.
// Each gate's columns are padded to whole panels, so that a cell works on whole vectors.
#pragma once

#include "kernels/products/vector.hpp"
#include "kernels/reductions/vector.hpp"

namespace {
namespace tuned {

// BATCH rows of GATES gates, in scratch memory.
template <Size BATCH, Size HIDDEN, Size GATES> struct Gates {
    static constexpr Size PITCH = round_up(HIDDEN, PANEL), COLUMNS = GATES * PITCH;
    static constexpr Size FLOATS = BATCH * COLUMNS;
    float *data;

    TUNED_INLINE Vector get(Size row, int gate, Size column) const
    {
        return load(ALL_LANES, data + row * COLUMNS + gate * PITCH + column);
    }

    TUNED_INLINE void set(Size row, Size column, Vector x) const
    {
        store(ALL_LANES, data + row * COLUMNS + column, x);
    }

    // Becomes the product of a state and the weights.
    template <typename Weights>
    TUNED_INLINE void multiply(Gates<BATCH, HIDDEN, 1> state, const Weights &weights) const
    {
        using Left = Patches<Axes<Axis<BATCH, PITCH>>, Axes<>, Axis<HIDDEN, 1>>;
        using Result = Matrix<float, Axes<Axis<BATCH, COLUMNS>>, Axis<COLUMNS, 1>>;
        multiply_alone<BATCH, COLUMNS, false>(Left{state.data}, weights,
                                              epilogue<Unchanged>(Result{data}));
    }
};

// Calls body(row, column) for each vector of a state.
template <Size BATCH, Size HIDDEN, typename Body> TUNED_INLINE inline void for_state(Body body)
{
    ROLLED_FOR (Size row = 0; row < BATCH; ++row)
        ROLLED_FOR (Size column = 0; column < HIDDEN; column += LANES)
            body(row, column);
}

// A cell's `memory` holds its states, the output first, and then room for a set of gates.
template <Size BATCH, Size HIDDEN> struct Rnn {
    using Input = Gates<BATCH, HIDDEN, 1>;

    template <typename Weights>
    TUNED_INLINE static void step(Input input, float *memory, const Weights &weights)
    {
        const Input h{memory}, past{memory + h.FLOATS};
        past.multiply(h, weights);
        for_state<BATCH, HIDDEN>([&](Size row, Size column) TUNED_INLINE {
            h.set(row, column, tanh(input.get(row, 0, column) + past.get(row, 0, column)));
        });
    }
};

template <Size BATCH, Size HIDDEN> struct Lstm {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    using Input = Gates<BATCH, HIDDEN, 4>;

    template <typename Weights>
    TUNED_INLINE static void step(Input input, float *memory, const Weights &weights)
    {
        const Gates<BATCH, HIDDEN, 1> h{memory}, c{h.data + h.FLOATS};
        const Input past{c.data + c.FLOATS};
        past.multiply(h, weights);
        for_state<BATCH, HIDDEN>([&](Size row, Size column) TUNED_INLINE {
            const auto gate = [&](int number) TUNED_INLINE {
                return input.get(row, number, column) + past.get(row, number, column);
            };
            const Vector cell = sigmoid(gate(FORGET)) * c.get(row, 0, column) +
                                sigmoid(gate(INPUT)) * tanh(gate(CANDIDATE));
            c.set(row, column, cell);
            h.set(row, column, sigmoid(gate(OUTPUT)) * tanh(cell));
        });
    }
};

// Its state is rounded to bytes before each step, with one scale for the whole batch.
template <Size BATCH, Size HIDDEN> struct RoundedLstm : Lstm<BATCH, HIDDEN> {
    template <typename Weights>
    TUNED_INLINE static void step(Gates<BATCH, HIDDEN, 4> input, float *memory,
                                  const Weights &weights)
    {
        const Gates<BATCH, HIDDEN, 1> h{memory};
        Vector low = {}, high = {};
        for_state<BATCH, HIDDEN>([&](Size row, Size column) TUNED_INLINE {
            low = at_most(low, h.get(row, 0, column));
            high = at_least(high, h.get(row, 0, column));
        });
        low = across_lanes<Min>(low);
        high = across_lanes<Max>(high);
        const Vector range = (high - low) / 255.0f, scale = range > 0.0f ? range : splat(1);
        const Vector zero = rounded(-low / scale);
        for_state<BATCH, HIDDEN>([&](Size row, Size column) TUNED_INLINE {
            const Vector steps = rounded(h.get(row, 0, column) / scale);
            h.set(row, column, at_most(at_least(steps, -zero), 255.0f - zero) * scale);
        });
        Lstm<BATCH, HIDDEN>::step(input, memory, weights);
    }
};

// The candidate has recurrent weights and a bias of its own, since the reset gate scales it.
template <Size BATCH, Size HIDDEN, bool LINEAR_BEFORE_RESET> struct Gru {
    enum { UPDATE, RESET, CANDIDATE };
    using Input = Gates<BATCH, HIDDEN, 3>;

    template <typename Weights, typename CandidateWeights>
    TUNED_INLINE static void step(Input input, float *memory, const Weights &weights,
                                  const CandidateWeights &of_candidate, const float *bias)
    {
        const Gates<BATCH, HIDDEN, 1> h{memory}, kept{h.data + h.FLOATS},
            recalled{kept.data + h.FLOATS};
        const Gates<BATCH, HIDDEN, 2> past{recalled.data + h.FLOATS};
        const auto gate = [&](int number, Size row, Size column) TUNED_INLINE {
            return sigmoid(input.get(row, number, column) + past.get(row, number, column));
        };
        past.multiply(h, weights);
        if constexpr (!LINEAR_BEFORE_RESET)
            for_state<BATCH, HIDDEN>([&](Size row, Size column) TUNED_INLINE {
                kept.set(row, column, gate(RESET, row, column) * h.get(row, 0, column));
            });
        recalled.multiply(LINEAR_BEFORE_RESET ? h : kept, of_candidate);
        for_state<BATCH, HIDDEN>([&](Size row, Size column) TUNED_INLINE {
            Vector from_past = recalled.get(row, 0, column) + load(ALL_LANES, bias + column);
            if constexpr (LINEAR_BEFORE_RESET)
                from_past *= gate(RESET, row, column);
            const Vector candidate = tanh(input.get(row, CANDIDATE, column) + from_past);
            const Vector update = gate(UPDATE, row, column);
            h.set(row, column, (1.0f - update) * candidate + update * h.get(row, 0, column));
        });
    }
};

// Runs a cell over the first `used` steps, and stores each one's output in the rows of `y`.
template <typename Cell, Size STEPS, bool IS_REVERSED, typename Y, typename... Weights>
TUNED_KERNEL void recur(Size used, float *inputs, float *memory, Y y, Weights... weights)
{
    using Input = typename Cell::Input;
    constexpr Size BATCH = Y::Rows::COUNT / STEPS;
    ROLLED_FOR (Size step = 0; step < STEPS; ++step) {
        const Size time = IS_REVERSED ? STEPS - 1 - step : step;
        if (time < used)
            Cell::step(Input{inputs + time * Input::FLOATS}, memory, weights...);
        ROLLED_FOR (Size row = 0; row < BATCH; ++row)
            for_vectors<Y::Columns::COUNT>([&](auto lanes, Size column) TUNED_INLINE {
                const Vector h = load(ALL_LANES, memory + row * Input::PITCH + column);
                y.store(lanes, time * BATCH + row, column, time < used ? h : Vector{});
            });
    }
}

} // namespace tuned
} // namespace
