// The sizes of each sample, for a model with dimensions in a range.
#pragma once

#include "files.hpp"
#include "options.hpp"

namespace {

// Elements in the dense tensor.
size_t elements_at(const Tensor &tensor, const int32_t *sizes)
{
    size_t elements = tensor.elements_in_a_row;
    for (const int32_t *term = tensor.terms;
         term < tensor.terms + tensor.sums * (model.sizes + 1);) {
        size_t length = 0;
        for (size_t i = 0; i < model.sizes; ++i)
            length += static_cast<size_t>(*term++) * static_cast<size_t>(sizes[i]);
        elements *= length + static_cast<size_t>(*term++);
    }
    return elements;
}

// Either the same for every sample, or a row for each.
struct Sizes {
    int32_t *values;
    size_t rows;

    int32_t *of(size_t sample) const { return values + sample % rows * model.sizes; }
};

int32_t parse_dim(const Dimension &dimension, Values given)
{
    const size_t length = strlen(dimension.name);
    for (size_t i = 0; i < given.count; ++i)
        if (strncmp(given.items[i], dimension.name, length) == 0 && given.items[i][length] == '=') {
            const uint64_t size = parse_whole_number("--dim", given.items[i] + length + 1);
            return size > INT32_MAX ? INT32_MAX : static_cast<int32_t>(size);
        }
    return -1;
}

Sizes sizes_from_dims(const Options &options)
{
    const Sizes sizes = {allocate<int32_t>(model.sizes), 1};
    size_t named = 0;
    for (size_t i = 0; i < model.sizes; ++i) {
        const Dimension &dimension = model.dimensions[i];
        if (options.stream && dimension.held)
            continue;
        sizes.values[i] = parse_dim(dimension, options.dims);
        named += sizes.values[i] >= 0;
        if (sizes.values[i] < 0 && options.inputs.count)
            refuse("the inputs need --dim %s=N, with their size", dimension.name);
        if (sizes.values[i] < 0)
            sizes.values[i] = dimension.high;
    }
    if (named != options.dims.count)
        refuse("--dim takes NAME=N, once for each dimension that --help lists");
    return sizes;
}

Sizes read_sizes(const Options &options)
{
    Sizes sizes = {};
    if (options.sizes) {
        size_t bytes;
        sizes.values = reinterpret_cast<int32_t *>(read_file(options.sizes, bytes));
        const size_t row = model.sizes * sizeof(int32_t);
        if (!row || !bytes || bytes % row || options.dims.count)
            refuse("--sizes takes the place of --dim, and has an int32 for each dimension");
        sizes.rows = bytes / row;
    } else {
        sizes = sizes_from_dims(options);
    }
    for (size_t i = 0; i < sizes.rows * model.sizes; ++i) {
        const Dimension &dimension = model.dimensions[i % model.sizes];
        if (sizes.values[i] < dimension.low || sizes.values[i] > dimension.high)
            refuse("%s is %ld, and the program takes %ld to %ld", dimension.name,
                   long(sizes.values[i]), long(dimension.low), long(dimension.high));
    }
    return sizes;
}

// The file must hold as many samples as the files before it.
char *read_sized_samples(const char *path, Tensor tensor, const Sizes &sizes, size_t &samples)
{
    if (sizes.rows == 1 || !tensor.sums) {
        tensor.count = elements_at(tensor, sizes.values);
        return read_samples(path, tensor, samples);
    }
    size_t bytes, elements = 0;
    char *data = read_file(path, bytes);
    for (size_t sample = 0; sample < sizes.rows; ++sample)
        elements += elements_at(tensor, sizes.of(sample));
    if (bytes != elements * tensor.element_bytes)
        refuse("%s does not hold %s at each of the --sizes", path, tensor.name);
    return data;
}

} // namespace
