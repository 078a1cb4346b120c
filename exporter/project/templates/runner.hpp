// What run_model knows about the model. binding.cpp fills it in.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct Tensor {
    const char *name;
    size_t count;
    size_t element_bytes;
    double (*read)(const void *data, size_t index);
    size_t channels, pixels; // zero unless the C API takes it channels-last
    bool is_state;
    bool is_exact; // a label, a count or a flag, for which close is not good enough
    bool is_seam;
    size_t counts;            // one for each axis whose length varies
    size_t elements_in_a_row; // the product of its other sizes
    size_t sums;              // one for each axis of an input whose length is a sum of sizes
    const int32_t *terms;     // for each of those: how often it has each size, and a number
};

struct Dimension {
    const char *name;
    int32_t low, high;
    int32_t (*held)(); // null unless a state grows along it
};

using Observer = void (*)(const void *data, size_t bytes);
using AtSeam = void (*)(int seam, void *values);

struct Model {
    const Tensor *tensors; // the inputs, then the outputs; each list ends with the seams
    const Dimension *dimensions;
    size_t sizes, inputs, outputs, seams, layers;
    void (*run)(const int32_t *sizes, void *const *buffers, int32_t *counts);
    void (*step)(const int32_t *sizes, void *const *buffers, int32_t *counts); // null without state
    bool (*is_valid)();          // null unless the model has limits
    void (*seed)(uint64_t seed); // null unless it draws random numbers
    Observer *observer;          // null unless the program shows its quantized tensors
    AtSeam *at_seam;             // null without seams
};

extern const Model bound_model;

template <typename T> double read_as(const void *data, size_t index)
{
    return static_cast<double>(static_cast<const T *>(data)[index]);
}
