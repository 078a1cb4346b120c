// Runs, times or checks the model on raw tensor files. The same for every model.
#include "checking.hpp"
#include "sizes.hpp"
#include "timing.hpp"

namespace {

const int DIFFERS = 1, NOT_VALID = 3;
const size_t first_output = model.inputs, tensors = model.inputs + model.outputs;

// The buffers of the inference that is running.
void **buffers;
Sizes sizes;

// Takes the program's own values out at a seam, and puts the given ones in.
void exchange(int seam, void *values)
{
    const size_t given = first_output - model.seams + seam, made = tensors - model.seams + seam;
    memcpy(buffers[made], values, bytes_of(model.tensors[made]));
    memcpy(values, buffers[given], bytes_of(model.tensors[given]));
}

Series *read_inputs(const char **paths, size_t &samples)
{
    Series *series = allocate<Series>(tensors);
    samples = sizes.rows > 1 ? sizes.rows : 0;
    for (size_t i = 0; i < first_output; ++i)
        if (paths[i])
            series[i].data = read_sized_samples(paths[i], model.tensors[i], sizes, samples);
    return series;
}

bool is_kept_inside(const Options &options, const Tensor &tensor)
{
    return options.stream && tensor.is_state;
}

size_t counts_of_a_sample(const Options &options)
{
    size_t counts = 0;
    for (size_t i = first_output; i < tensors; ++i)
        counts += is_kept_inside(options, model.tensors[i]) ? 0 : model.tensors[i].counts;
    return counts;
}

// A frame's files were read for these sizes, so a state that has grown otherwise could overrun
// them.
void check_growth(const Options &options, const int32_t *expected)
{
    for (size_t i = 0; i < model.sizes && options.stream; ++i) {
        const Dimension &dimension = model.dimensions[i];
        for (size_t input = 0; input < first_output && dimension.held; ++input) {
            const Tensor &tensor = model.tensors[input];
            for (size_t sum = 0; sum < tensor.sums && !tensor.is_state; ++sum)
                if (tensor.terms[sum * (model.sizes + 1) + i] && dimension.held() != expected[i])
                    refuse("%s depends on %s, so --sizes must say how far the state has grown",
                           tensor.name, dimension.name);
        }
    }
}

// An input without a file is zeros.
void make_room(const Options &options, Series *series, size_t samples)
{
    for (size_t i = 0; i < tensors; ++i) {
        const Tensor &tensor = model.tensors[i];
        if (!series[i].data)
            series[i].data =
                allocate<char>(is_kept_inside(options, tensor) ? 0 : samples * bytes_of(tensor));
        else if (tensor.channels)
            series[i].data = to_channels_last(series[i].data, tensor, samples);
        series[i].starts = allocate<size_t>(samples + 1);
    }
}

// Returns its time in milliseconds. Each result is followed directly by that of the next sample.
double infer(const Options &options, Series *series, size_t sample, int32_t *counts)
{
    for (size_t i = 0; i < tensors; ++i)
        buffers[i] = series[i].data + series[i].starts[sample] * model.tensors[i].element_bytes;
    check_growth(options, sizes.of(sample));
    if (options.has_seed)
        model.seed(options.seed);
    const double started = now_ms();
    (options.stream ? model.step : model.run)(sizes.of(sample), buffers, counts);
    const double taken = now_ms() - started;
    for (size_t i = 0; i < tensors; ++i) {
        if (is_kept_inside(options, model.tensors[i]))
            continue;
        size_t elements = elements_at(model.tensors[i], sizes.of(sample));
        for (size_t axis = 0; axis < model.tensors[i].counts; ++axis)
            elements *= static_cast<size_t>(*counts++);
        series[i].starts[sample + 1] = series[i].starts[sample] + elements;
    }
    return taken;
}

bool infer_all(const Options &options, Series *series, size_t samples, int32_t *counts)
{
    bool all_valid = true;
    for (size_t sample = 0; sample < samples; ++sample) {
        infer(options, series, sample, counts + sample * counts_of_a_sample(options));
        if (!model.is_valid || model.is_valid())
            continue;
        fprintf(stderr,
                "run_model: sample " A_SIZE " is beyond the limits in the header, "
                "so its result is not valid\n",
                sample);
        all_valid = false;
    }
    return all_valid;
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
    auto for_outputs = [&](Values given, const char *flag, bool required) {
        return assign(options, given, flag, first_output, tensors, required);
    };
    const char **inputs =
        assign(options, options.inputs, "--input", 0, first_output, !options.repeat);
    const char **outputs =
        for_outputs(options.outputs, "--output", !options.repeat && !options.expected.count);
    const char **expected = for_outputs(options.expected, "--expect", false);
    const char **floors = for_outputs(options.floors, "--floor", false);
    const char **scales = for_outputs(options.scales, "--scale", false);

    size_t samples = 0;
    sizes = read_sizes(options);
    Series *series = read_inputs(inputs, samples);
    Reference *references = allocate<Reference>(tensors);
    for (size_t i = first_output; i < tensors; ++i)
        if (expected[i])
            references[i] =
                read_reference(model.tensors[i], expected[i], scales[i], floors[i], samples);
    samples = samples ? samples : 1;
    make_room(options, series, samples);
    buffers = allocate<void *>(tensors);
    int32_t *counts = allocate<int32_t>(samples * counts_of_a_sample(options));
    if (options.seams)
        *model.at_seam = exchange;

    bool all_valid = true, passed = true;
    tracing(options.trace, [&] { all_valid = infer_all(options, series, samples, counts); });
    if (options.counts)
        write_file(options.counts, counts, samples * counts_of_a_sample(options) * sizeof *counts);
    for (size_t i = first_output; i < tensors; ++i) {
        const Tensor &tensor = model.tensors[i];
        if (outputs[i])
            write_file(outputs[i], series[i].data,
                       series[i].starts[samples] * tensor.element_bytes);
        if (expected[i])
            passed &= check(tensor, series[i], references[i], samples, options.tolerance);
    }
    if (options.repeat) { // the pass above was the warm-up
        double *times = allocate<double>(options.repeat);
        profile.latest_ms = allocate<double>(model.layers);
        profile.total_ms = allocate<double>(model.layers);
        for (size_t run = 0; run < options.repeat; ++run) {
            times[run] = infer(options, series, run % samples, counts);
            profile.count(times[run]);
        }
        print_latency(times, options.repeat);
    }
    return !passed ? DIFFERS : all_valid ? 0 : NOT_VALID;
}
