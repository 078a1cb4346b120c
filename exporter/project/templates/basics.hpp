// What every part of run_model needs.
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "runner.hpp"

// A microcontroller's C library may be built without %zu.
#ifdef __NEWLIB__
#define A_SIZE "%u"
#else
#define A_SIZE "%zu"
#endif

namespace {

const Model &model = bound_model;

[[noreturn]] __attribute__((format(printf, 1, 2))) void refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("run_model: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _Exit(2);
}

// Zeroed memory that lasts until the program ends. Chained, so that leak checkers can reach it.
template <typename T> T *allocate(size_t count)
{
    static void *volatile newest = nullptr;
    const size_t header = 64;
    void **block = static_cast<void **>(calloc(header + count * sizeof(T), 1));
    if (!block)
        refuse("out of memory");
    *block = newest;
    newest = block;
    return reinterpret_cast<T *>(reinterpret_cast<char *>(block) + header);
}

size_t bytes_of(const Tensor &tensor) { return tensor.count * tensor.element_bytes; }

} // namespace
