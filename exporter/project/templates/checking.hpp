// Compares an output with what it should be.
#pragma once

#include <math.h>

#include "files.hpp"
#include "options.hpp"

namespace {

// What an output should be. `scales` has a float for each element, or is null.
struct Reference {
    const char *values;
    const float *scales;
    double least_scale;
    size_t elements; // in all the samples; set only if the output's length varies
};

// Infinite where close is not good enough: for a label, a NaN or an infinity.
double difference_at(const Tensor &tensor, const char *produced, const char *expected, size_t at)
{
    const size_t offset = at * tensor.element_bytes;
    if (tensor.is_exact)
        return memcmp(produced + offset, expected + offset, tensor.element_bytes) ? INFINITY : 0;
    const double got = tensor.read(produced, at), wanted = tensor.read(expected, at);
    if (isfinite(got) && isfinite(wanted))
        return fabs(got - wanted);
    return got == wanted || (isnan(got) && isnan(wanted)) ? 0 : INFINITY;
}

double largest_value(const Tensor &tensor, const Reference &reference, size_t first, size_t end)
{
    double largest = reference.least_scale;
    for (size_t at = first; at < end; ++at) {
        const double value = fabs(tensor.read(reference.values, at));
        if (isfinite(value))
            largest = fmax(largest, value);
    }
    return largest;
}

// The worst difference over its scale. An element whose scale is infinite has no right answer.
double error_of(const Tensor &tensor, const Series &produced, const Reference &reference,
                size_t sample)
{
    const size_t first = produced.starts[sample], end = produced.starts[sample + 1];
    const double largest = largest_value(tensor, reference, first, end);
    double worst = 0;
    for (size_t at = first; at < end; ++at) {
        const double scale = reference.scales ? reference.scales[at] : largest;
        const double difference = difference_at(tensor, produced.data, reference.values, at);
        if (difference > 0 && isfinite(scale))
            worst = fmax(worst, difference / scale);
    }
    return worst;
}

bool check(const Tensor &tensor, const Series &produced, const Reference &reference, size_t samples,
           double tolerance)
{
    if (tensor.counts && produced.starts[samples] != reference.elements) {
        printf("FAILED %s: " A_SIZE " elements, not " A_SIZE "\n", tensor.name,
               produced.starts[samples], reference.elements);
        return false;
    }
    double worst = 0;
    for (size_t sample = 0; sample < samples; ++sample)
        worst = fmax(worst, error_of(tensor, produced, reference, sample));
    printf("%s %s: error %.3g, tolerance %g, samples " A_SIZE "\n",
           worst <= tolerance ? "ok" : "FAILED", tensor.name, worst, tolerance, samples);
    return worst <= tolerance;
}

// No file's size tells how many samples an output of varying length has.
Reference read_varying(const Tensor &tensor, const char *path, const char *scales)
{
    size_t size, scales_size;
    Reference reference = {read_file(path, size), nullptr, 1e-3, 0};
    reference.elements = size / tensor.element_bytes;
    if (!scales)
        return reference;
    reference.scales = reinterpret_cast<const float *>(read_file(scales, scales_size));
    if (scales_size != reference.elements * sizeof(float))
        refuse("%s does not have a float32 for each element of %s", scales, path);
    return reference;
}

Reference read_fixed(Tensor tensor, const char *path, const char *scales, size_t &samples)
{
    Reference reference = {read_samples(path, tensor, samples), nullptr, 1e-3, 0};
    tensor.element_bytes = sizeof(float);
    if (scales)
        reference.scales = reinterpret_cast<const float *>(read_samples(scales, tensor, samples));
    return reference;
}

Reference read_reference(const Tensor &tensor, const char *path, const char *scales,
                         const char *floor, size_t &samples)
{
    Reference reference = tensor.counts ? read_varying(tensor, path, scales)
                                        : read_fixed(tensor, path, scales, samples);
    if (floor)
        reference.least_scale = parse_number("--floor", floor);
    return reference;
}

} // namespace
