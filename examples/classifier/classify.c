/* Names what is in each picture: ./classify cat.jpg ... */
#include <math.h>
#include <stdio.h>

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STBIR_DEFAULT_FILTER_DOWNSAMPLE STBIR_FILTER_CATMULLROM
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

#include "classifier.h"

enum {
    WIDTH = CLASSIFIER_IN_IMAGE_WIDTH,
    HEIGHT = CLASSIFIER_IN_IMAGE_HEIGHT,
    COLOURS = CLASSIFIER_IN_IMAGE_CHANNELS,
    CLASSES = CLASSIFIER_OUT_SCORES_SIZE,
};

static const char *const LABELS[CLASSES] = {
#include "labels.h"
};

static uint8_t frame[HEIGHT * WIDTH * COLOURS];
static float scores[CLASSES];

/* This stands in for a camera, whose frames have one size and need no such step. */
static bool capture(const char *path)
{
    int width, height;
    uint8_t *picture = stbi_load(path, &width, &height, NULL, COLOURS);
    if (!picture)
        return false;
    const bool is_scaled =
        stbir_resize_uint8(picture, width, height, 0, frame, WIDTH, HEIGHT, 0, COLOURS);
    stbi_image_free(picture);
    return is_scaled;
}

static void print_best(const char *path)
{
    int best = 0;
    for (int i = 0; i < CLASSES; ++i)
        if (scores[i] > scores[best])
            best = i;
    float total = 0;
    for (int i = 0; i < CLASSES; ++i)
        total += expf(scores[i] - scores[best]);
    printf("%s: %s (class %d, %.0f%%)\n", path, LABELS[best], best, 100 / total);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: %s PICTURE...\n", argv[0]);
        return 2;
    }
    for (int i = 1; i < argc; ++i) {
        if (!capture(argv[i])) {
            fprintf(stderr, "%s: %s\n", argv[i], stbi_failure_reason());
            return 1;
        }
        classifier_run(frame, scores);
        print_best(argv[i]);
    }
    return 0;
}
