// The time of an inference, and of each layer.
#pragma once

#include <math.h>
#include <string.h>
#include <time.h>

#include "basics.hpp"

namespace {

double now_ms()
{
#ifdef CLOCK_MONOTONIC
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec * 1e-6;
#else
    return clock() * 1e3 / CLOCKS_PER_SEC;
#endif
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
        const double left = *static_cast<const double *>(a),
                     right = *static_cast<const double *>(b);
        return (left > right) - (left < right);
    });
    double mean = 0, variance = 0;
    for (size_t i = 0; i < runs; ++i)
        mean += times[i] / runs;
    for (size_t i = 0; i < runs; ++i)
        variance += (times[i] - mean) * (times[i] - mean) / runs;
    printf("{\"format_version\": 1, \"runs\": " A_SIZE
           ", \"mean_ms\": %.6f, \"deviation_ms\": %.6f, "
           "\"min_ms\": %.6f, \"median_ms\": %.6f, \"p95_ms\": %.6f",
           runs, mean, sqrt(variance), times[0], (times[(runs - 1) / 2] + times[runs / 2]) / 2,
           times[(runs * 95 + 99) / 100 - 1]);
    for (size_t i = 0; profile.is_on && i < model.layers; ++i)
        printf("%s%.6f", i ? ", " : ", \"layers_ms\": [", profile.total_ms[i] / profile.runs);
    puts(profile.is_on ? "]}" : "}");
}

} // namespace
