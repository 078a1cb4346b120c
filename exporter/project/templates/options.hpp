// run_model's command line.
#pragma once

#include <errno.h>
#include <math.h>
#include <string.h>

#include "basics.hpp"

namespace {

const size_t MOST_REPEATS = 10000000;

const char USAGE[] =
    "usage: run_model --input X.bin ... --output Y.bin ... [options]\n"
    "Files hold raw little-endian tensors in ONNX order and layout: one sample, or many in a row.\n"
    "An output whose length varies has only its rows in use.\n"
    "  --input FILE    once for each input, in order\n"
    "  --output FILE   once for each output, in order\n"
    "  --dim NAME=N    once for each dimension in a range: its size. The files are dense at it\n"
    "  --sizes FILE    in place of --dim: those sizes as int32, for each sample\n"
    "  --counts FILE   write the counts of the outputs that vary, as int32, for each sample\n"
    "  --repeat N      time N inferences and print JSON; without --input, on zeros\n"
    "  --stream        the samples are frames: keep the state inside, and give no files for it\n"
    "  --seed N        for a model that draws random numbers: start each sample from this seed\n"
    "  --trace FILE    write the quantized tensors, as export.json lists them, for each sample\n"
    "  --seams         after the inputs, take values for the seams; after the outputs, give "
    "theirs\n"
    "  --expect FILE   once for each output: compare with it, and exit 1 if they differ\n"
    "  --tolerance T   for --expect: largest difference over largest value (default 0.001)\n"
    "  --floor F       once for each output: the least that value counts as (default 0.001)\n"
    "  --scale FILE    once for each output: in place of that value, a float32 for each element\n";

struct Values {
    const char **items;
    size_t count;
};

struct Options {
    Values inputs, outputs, expected, floors, scales, dims;
    size_t repeat = 0;
    double tolerance = 1e-3;
    bool stream = false, seams = false, has_seed = false;
    uint64_t seed = 0;
    const char *trace = nullptr, *counts = nullptr, *sizes = nullptr;
};

void print_help()
{
    fputs(USAGE, stdout);
    for (size_t i = 0; i < model.sizes; ++i)
        printf("dimension %s: %ld to %ld\n", model.dimensions[i].name,
               long(model.dimensions[i].low), long(model.dimensions[i].high));
    for (size_t i = 0; i < model.inputs + model.outputs; ++i) {
        const Tensor &tensor = model.tensors[i];
        printf("%s %s: %s" A_SIZE " bytes a sample%s\n", i < model.inputs ? "input" : "output",
               tensor.name, tensor.counts || tensor.sums ? "at most " : "", bytes_of(tensor),
               tensor.is_seam ? ", with --seams" : "");
    }
}

double parse_number(const char *flag, const char *text)
{
    char *end;
    const double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0))
        refuse("%s needs a number that is not negative, not '%s'", flag, text);
    return value;
}

uint64_t parse_whole_number(const char *flag, const char *text)
{
    char *end;
    errno = 0;
    const uint64_t value = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno)
        refuse("%s needs a whole number that is not negative, not '%s'", flag, text);
    return value;
}

Options parse_options(int argc, char **argv)
{
    auto none = [&] { return Values{allocate<const char *>(argc), 0}; };
    Options options = {none(), none(), none(), none(), none(), none()};
    for (int i = 1; i < argc; ++i) {
        const char *flag = argv[i];
        const size_t length = strcspn(flag, "=");
        auto is = [&](const char *name) {
            return strncmp(flag, name, length) == 0 && !name[length];
        };
        auto value = [&]() -> const char * {
            if (flag[length])
                return flag + length + 1;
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
                refuse("--repeat needs a whole number from 1 to " A_SIZE, MOST_REPEATS);
            options.repeat = static_cast<size_t>(count);
        } else if (is("--stream")) {
            if (!model.step)
                refuse("--stream needs a model that was exported with --state");
            options.stream = true;
        } else if (is("--dim")) {
            options.dims.items[options.dims.count++] = value();
        } else if (is("--sizes")) {
            options.sizes = value();
        } else if (is("--seed")) {
            if (!model.seed)
                refuse("--seed needs a model that draws random numbers");
            options.seed = parse_whole_number(flag, value());
            options.has_seed = true;
        } else if (is("--counts")) {
            options.counts = value();
        } else if (is("--seams")) {
            if (!model.seams)
                refuse("--seams needs a model that selects rows, as with NonMaxSuppression");
            options.seams = true;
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

bool takes_a_file(const Options &options, const Tensor &tensor)
{
    return tensor.is_seam ? options.seams : !(options.stream && tensor.is_state);
}

// Gives the values to the tensors first..end, in order.
const char **assign(const Options &options, Values given, const char *flag, size_t first,
                    size_t end, bool required)
{
    const char **assigned = allocate<const char *>(end);
    if (!given.count && !required)
        return assigned;
    size_t wanted = 0;
    for (size_t i = first; i < end; ++i)
        if (takes_a_file(options, model.tensors[i]) && wanted++ < given.count)
            assigned[i] = given.items[wanted - 1];
    if (wanted != given.count)
        refuse("expected " A_SIZE " %s, got " A_SIZE "; try --help", wanted, flag, given.count);
    return assigned;
}

} // namespace
