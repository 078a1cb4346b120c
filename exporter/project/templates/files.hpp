// Raw tensor files, each with its samples in a row.
#pragma once

#include <errno.h>
#include <string.h>

#include "basics.hpp"

namespace {

// All the samples of a tensor. `starts` has the first element of each, and then the end.
struct Series {
    char *data;
    size_t *starts;
};

char *read_file(const char *path, size_t &size)
{
    FILE *file = fopen(path, "rb");
    if (!file || (fgetc(file) == EOF && ferror(file)) || fseek(file, 0, SEEK_END) != 0)
        refuse("cannot read %s: %s", path, strerror(errno));
    size = static_cast<size_t>(ftell(file));
    char *data = allocate<char>(size);
    rewind(file);
    if (fread(data, 1, size, file) != size)
        refuse("cannot read all of %s", path);
    fclose(file);
    return data;
}

// The file must hold as many samples as the files before it.
char *read_samples(const char *path, const Tensor &tensor, size_t &samples)
{
    size_t size;
    char *data = read_file(path, size);
    const size_t each = bytes_of(tensor);
    if (each ? size == 0 || size % each != 0 : size != 0)
        refuse("%s has " A_SIZE " bytes, but %s needs " A_SIZE " bytes a sample", path, size,
               tensor.name, each);
    if (each && samples && size / each != samples)
        refuse("%s holds " A_SIZE " samples, but an earlier file holds " A_SIZE, path, size / each,
               samples);
    if (each)
        samples = size / each;
    return data;
}

void write_file(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        refuse("cannot write %s: %s", path, strerror(errno));
}

// Calls run() while the tensors that the program shows go to this file, if there is one.
template <typename Run> void tracing(const char *path, Run run)
{
    if (!path)
        return run();
    static FILE *file = fopen(path, "wb");
    if (!file)
        refuse("cannot write %s: %s", path, strerror(errno));
    *model.observer = [](const void *data, size_t bytes) { fwrite(data, 1, bytes, file); };
    run();
    *model.observer = nullptr;
    if (ferror(file) || fclose(file) != 0)
        refuse("cannot write %s: %s", path, strerror(errno));
}

char *to_channels_last(const char *data, const Tensor &tensor, size_t samples)
{
    const size_t width = tensor.element_bytes, image = tensor.channels * tensor.pixels;
    char *moved = allocate<char>(samples * bytes_of(tensor));
    for (size_t i = 0; i < samples * tensor.count; ++i) {
        const size_t channel = i % image / tensor.pixels, pixel = i % tensor.pixels;
        const size_t to = i - i % image + pixel * tensor.channels + channel;
        memcpy(moved + to * width, data + i * width, width);
    }
    return moved;
}

} // namespace
