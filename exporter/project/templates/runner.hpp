// What run_model knows about the model. binding.cpp fills it in.
#pragma once

#include <stddef.h>

struct Tensor {
    const char *name;
    size_t count;
    size_t element_bytes;
    double (*read)(const void *data, size_t index);
    size_t channels, pixels; // zero unless the C API takes it channels-last
    bool is_state;
    bool is_exact; // a label, a count or a flag, for which close is not good enough
};

using Observer = void (*)(const void *data, size_t bytes);

struct Model {
    const Tensor *tensors; // the inputs, then the outputs
    size_t inputs, outputs, layers;
    void (*run)(void *const *buffers);
    void (*step)(void *const *buffers); // null without state
    Observer *observer;                 // null unless the program shows its quantized tensors
};

extern const Model bound_model;

template <typename T> double read_as(const void *data, size_t index)
{
    return static_cast<double>(static_cast<const T *>(data)[index]);
}
