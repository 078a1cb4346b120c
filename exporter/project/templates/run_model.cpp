// Runs, times or checks the model on raw tensor files. The same for every model.
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "runner.hpp"

namespace {

const Model &model = bound_model;
const size_t MOST_REPEATS = 10000000;

const char USAGE[] =
    "usage: run_model --input X.bin ... --output Y.bin ... [options]\n"
    "Files hold raw little-endian tensors in ONNX order and layout: one sample, or many in a row.\n"
    "  --input FILE    once for each input, in order\n"
    "  --output FILE   once for each output, in order\n"
    "  --repeat N      time N inferences and print JSON; without --input, on zeros\n"
    "  --stream        the samples are frames: keep the state inside, and give no files for it\n"
    "  --trace FILE    write the quantized tensors, as export.json lists them, for each sample\n"
    "  --expect FILE   once for each output: compare with it, and exit 1 if they differ\n"
    "  --tolerance T   for --expect: largest difference over largest value (default 0.001)\n"
    "  --floor F       once for each output: the least that value counts as (default 0.001)\n"
    "  --scale FILE    once for each output: in place of that value, a float32 for each element\n";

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

struct Values {
    const char **items;
    size_t count;
};

struct Options {
    Values inputs, outputs, expected, floors, scales;
    size_t repeat;
    double tolerance;
    bool stream;
    const char *trace;
};

size_t bytes_of(const Tensor &tensor) { return tensor.count * tensor.element_bytes; }

void print_help()
{
    fputs(USAGE, stdout);
    for (size_t i = 0; i < model.inputs + model.outputs; ++i)
        printf("%s %s: %zu bytes a sample\n", i < model.inputs ? "input" : "output",
               model.tensors[i].name, bytes_of(model.tensors[i]));
}

double parse_number(const char *flag, const char *text)
{
    char *end;
    const double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0))
        refuse("%s needs a number that is not negative, not '%s'", flag, text);
    return value;
}

Options parse_options(int argc, char **argv)
{
    auto none = [&] { return Values{allocate<const char *>(argc), 0}; };
    Options options = {none(), none(), none(), none(), none(), 0, 1e-3, false, nullptr};
    for (int i = 1; i < argc; ++i) {
        const char *flag = argv[i];
        auto is = [&](const char *name) { return strcmp(flag, name) == 0; };
        auto value = [&] {
            if (++i == argc)
                refuse("%s needs a value", flag);
            return argv[i];
        };
        if (is("--help") || is("-h")) {
            print_help();
            exit(0);
        } else if (is("--input")) {
            options.inputs.items[options.inputs.count++] = value();
        } else if (is("--output")) {
            options.outputs.items[options.outputs.count++] = value();
        } else if (is("--expect")) {
            options.expected.items[options.expected.count++] = value();
        } else if (is("--floor")) {
            options.floors.items[options.floors.count++] = value();
        } else if (is("--scale")) {
            options.scales.items[options.scales.count++] = value();
        } else if (is("--tolerance")) {
            options.tolerance = parse_number(flag, value());
        } else if (is("--repeat")) {
            const double count = parse_number(flag, value());
            if (count < 1 || count > MOST_REPEATS || count != floor(count))
                refuse("--repeat needs a whole number from 1 to %zu", MOST_REPEATS);
            options.repeat = static_cast<size_t>(count);
        } else if (is("--stream")) {
            if (!model.step)
                refuse("--stream needs a model that was exported with --state");
            options.stream = true;
        } else if (is("--trace")) {
            if (!model.observer)
                refuse("--trace needs a quantized model with the tuned kernels");
            options.trace = value();
        } else {
            refuse("unknown option '%s'; try --help", flag);
        }
    }
    return options;
}

// Gives the values to the tensors first..end, in order. With --stream the state takes none.
const char **assign(const Options &options, Values given, const char *flag, size_t first, size_t end,
                    bool required)
{
    const char **assigned = allocate<const char *>(end);
    if (!given.count && !required)
        return assigned;
    size_t wanted = 0;
    for (size_t i = first; i < end; ++i)
        if (!(options.stream && model.tensors[i].is_state) && wanted++ < given.count)
            assigned[i] = given.items[wanted - 1];
    if (wanted != given.count)
        refuse("expected %zu %s, got %zu; try --help", wanted, flag, given.count);
    return assigned;
}

// Reads a whole file, which must hold as many samples as the files before it.
char *read_samples(const char *path, const Tensor &tensor, size_t &samples)
{
    FILE *file = fopen(path, "rb");
    if (!file || (fgetc(file) == EOF && ferror(file)) || fseek(file, 0, SEEK_END) != 0)
        refuse("cannot read %s: %s", path, strerror(errno));
    const size_t size = static_cast<size_t>(ftell(file)), each = bytes_of(tensor);
    if (each ? size == 0 || size % each != 0 : size != 0)
        refuse("%s has %zu bytes, but %s needs %zu bytes a sample", path, size, tensor.name, each);
    if (each && samples && size / each != samples)
        refuse("%s holds %zu samples, but an earlier file holds %zu", path, size / each, samples);
    if (each)
        samples = size / each;
    char *data = allocate<char>(size);
    rewind(file);
    if (fread(data, 1, size, file) != size)
        refuse("cannot read all of %s", path);
    fclose(file);
    return data;
}

void write_samples(const char *path, const char *data, size_t size)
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

// What an output should be. `scales` has a float for each element, or is null.
struct Reference {
    const char *values;
    const float *scales;
    double least_scale;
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

double largest_value(const Tensor &tensor, const Reference &reference, size_t sample)
{
    double largest = reference.least_scale;
    for (size_t i = 0; i < tensor.count; ++i) {
        const double value = fabs(tensor.read(reference.values, sample * tensor.count + i));
        if (isfinite(value))
            largest = fmax(largest, value);
    }
    return largest;
}

// The worst difference over its scale. An element whose scale is infinite has no right answer.
double error_of(const Tensor &tensor, const char *produced, const Reference &reference,
                size_t sample)
{
    const double largest = largest_value(tensor, reference, sample);
    double worst = 0;
    for (size_t at = sample * tensor.count; at < (sample + 1) * tensor.count; ++at) {
        const double scale = reference.scales ? reference.scales[at] : largest;
        const double difference = difference_at(tensor, produced, reference.values, at);
        if (difference > 0 && isfinite(scale))
            worst = fmax(worst, difference / scale);
    }
    return worst;
}

bool check(const Tensor &tensor, const char *produced, const Reference &reference, size_t samples,
           double tolerance)
{
    double worst = 0;
    for (size_t sample = 0; sample < samples; ++sample)
        worst = fmax(worst, error_of(tensor, produced, reference, sample));
    printf("%s %s: error %.3g, tolerance %g, samples %zu\n", worst <= tolerance ? "ok" : "FAILED",
           tensor.name, worst, tolerance, samples);
    return worst <= tolerance;
}

Reference read_reference(Tensor tensor, const char *path, const char *scales, const char *floor,
                         size_t &samples)
{
    Reference reference = {read_samples(path, tensor, samples), nullptr, 1e-3};
    if (floor)
        reference.least_scale = parse_number("--floor", floor);
    tensor.element_bytes = sizeof(float);
    if (scales)
        reference.scales = reinterpret_cast<const float *>(read_samples(scales, tensor, samples));
    return reference;
}

double now_ms()
{
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec * 1e-6;
}

// Each layer's time, in a build with PROFILE=1. A run that the system interrupted would charge
// the pause to one layer, so only runs near the fastest are summed.
struct Profile {
    double *latest_ms, *total_ms, fastest_ms;
    size_t runs;
    bool is_on;

    void count(double run_ms)
    {
        const double slack = 1.5;
        if (!runs || slack * run_ms < fastest_ms) {
            memset(total_ms, 0, model.layers * sizeof(double));
            runs = 0;
            fastest_ms = run_ms;
        }
        if (run_ms > slack * fastest_ms)
            return;
        for (size_t i = 0; i < model.layers; ++i)
            total_ms[i] += latest_ms[i];
        ++runs;
    }
} profile;

void print_latency(double *times, size_t runs)
{
    qsort(times, runs, sizeof(double), [](const void *a, const void *b) {
        const double left = *static_cast<const double *>(a), right = *static_cast<const double *>(b);
        return (left > right) - (left < right);
    });
    double mean = 0, variance = 0;
    for (size_t i = 0; i < runs; ++i)
        mean += times[i] / runs;
    for (size_t i = 0; i < runs; ++i)
        variance += (times[i] - mean) * (times[i] - mean) / runs;
    printf("{\"format_version\": 1, \"runs\": %zu, \"mean_ms\": %.6f, \"deviation_ms\": %.6f, "
           "\"min_ms\": %.6f, \"median_ms\": %.6f, \"p95_ms\": %.6f",
           runs, mean, sqrt(variance), times[0], (times[(runs - 1) / 2] + times[runs / 2]) / 2,
           times[(runs * 95 + 99) / 100 - 1]);
    for (size_t i = 0; profile.is_on && i < model.layers; ++i)
        printf("%s%.6f", i ? ", " : ", \"layers_ms\": [", profile.total_ms[i] / profile.runs);
    puts(profile.is_on ? "]}" : "}");
}

} // namespace

void profile_mark(int finished_layer)
{
    static double started;
    if (profile.latest_ms && finished_layer >= 0) {
        profile.latest_ms[finished_layer] = now_ms() - started;
        profile.is_on = true;
    }
    started = now_ms();
}

int main(int argc, char **argv)
{
    const Options options = parse_options(argc, argv);
    const size_t first_output = model.inputs, end = model.inputs + model.outputs;
    const char **inputs = assign(options, options.inputs, "--input", 0, first_output, !options.repeat);
    const char **outputs = assign(options, options.outputs, "--output", first_output, end,
                                  !options.repeat && !options.expected.count);
    const char **expected = assign(options, options.expected, "--expect", first_output, end, false);
    const char **floors = assign(options, options.floors, "--floor", first_output, end, false);
    const char **scales = assign(options, options.scales, "--scale", first_output, end, false);

    size_t samples = 0;
    char **data = allocate<char *>(end);
    Reference *references = allocate<Reference>(end);
    for (size_t i = 0; i < end; ++i) {
        if (i < first_output && inputs[i])
            data[i] = read_samples(inputs[i], model.tensors[i], samples);
        if (expected[i])
            references[i] =
                read_reference(model.tensors[i], expected[i], scales[i], floors[i], samples);
    }
    samples = samples ? samples : 1;
    for (size_t i = 0; i < end; ++i) {
        if (!data[i])
            data[i] = allocate<char>(samples * bytes_of(model.tensors[i]));
        else if (model.tensors[i].channels)
            data[i] = to_channels_last(data[i], model.tensors[i], samples);
    }

    void **buffers = allocate<void *>(end);
    auto infer = [&](size_t sample) {
        for (size_t i = 0; i < end; ++i)
            buffers[i] = data[i] + sample * bytes_of(model.tensors[i]);
        const double started = now_ms();
        (options.stream ? model.step : model.run)(buffers);
        return now_ms() - started;
    };

    bool passed = true;
    tracing(options.trace, [&] {
        for (size_t sample = 0; sample < samples; ++sample)
            infer(sample);
    });
    for (size_t i = first_output; i < end; ++i) {
        if (outputs[i])
            write_samples(outputs[i], data[i], samples * bytes_of(model.tensors[i]));
        if (expected[i])
            passed &= check(model.tensors[i], data[i], references[i], samples, options.tolerance);
    }
    if (options.repeat) { // the pass above was the warm-up
        double *times = allocate<double>(options.repeat);
        profile.latest_ms = allocate<double>(model.layers);
        profile.total_ms = allocate<double>(model.layers);
        for (size_t run = 0; run < options.repeat; ++run) {
            times[run] = infer(run % samples);
            profile.count(times[run]);
        }
        print_latency(times, options.repeat);
    }
    return passed ? 0 : 1;
}
