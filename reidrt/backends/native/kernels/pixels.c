// From a crop's bytes to the rows that the first convolution reads.

#include <math.h>
#include <string.h>

#include "step.h"

enum { MARGIN = STEM_PADDING * COLORS };

// The pixels of the map that says how a crop's bytes become floats. The colours repeat every three vectors, so the
// gains and the offsets take three each.
enum { GAINS = 0, OFFSETS = COLORS, PERIOD = COLORS * LANES };

// Lays out a gain and an offset for each colour as `unpack` reads them.
static void store_factors(const Memory *memory, const Step *step, const float *gains, const float *offsets) {
    Vector *output = row_of(memory, &step->output, 0, 0);
    for (int i = 0; i < PERIOD; i++) {
        output[GAINS + i / LANES][i % LANES] = gains[i % COLORS];
        output[OFFSETS + i / LANES][i % LANES] = offsets[i % COLORS];
    }
}

// Gives the factors of the program's own scaling.
void pixel_factors(const Memory *memory, const Step *step, int first, int last) {
    if (first < last) store_factors(memory, step, memory->scaling, memory->scaling + COLORS);
}

// Adds up each colour's bytes and their squares. The sums are exact.
static void sum_colors(const uint8_t *bytes, size_t count, uint64_t sums[COLORS], uint64_t squares[COLORS]) {
    enum { RUN = 32 * COLORS, MAX_RUNS = 1 << 16 };  // Whole vectors of bytes, and no more than 32 bits can add up.
    size_t done = 0;
    while (done + RUN <= count) {
        uint32_t run_sums[RUN] = {0};
        uint32_t run_squares[RUN] = {0};
        for (int runs = 0; runs < MAX_RUNS && done + RUN <= count; runs++, done += RUN) {
            for (size_t i = 0; i < RUN; i++) {
                const uint16_t value = bytes[done + i];
                run_sums[i] += value;
                run_squares[i] += (uint16_t)(value * value);
            }
        }
        for (int i = 0; i < RUN; i++) {
            sums[i % COLORS] += run_sums[i];
            squares[i % COLORS] += run_squares[i];
        }
    }
    for (; done < count; done++) {
        sums[done % COLORS] += bytes[done];
        squares[done % COLORS] += (uint64_t)bytes[done] * bytes[done];
    }
}

// Gives the factors of the program's own scaling, followed by an instance norm. Its window is the whole crop.
// Its weights are the norm's bias, gain and epsilon.
void pixel_norm_factors(const Memory *memory, const Step *step, int first, int last) {
    const Vector *weights = memory->weights + step->weights;
    const size_t pixels = (size_t)step->window_height * step->window_width;
    uint64_t sums[COLORS] = {0};
    uint64_t squares[COLORS] = {0};
    sum_colors(memory->pixels, pixels * COLORS, sums, squares);
    float gains[COLORS];
    float offsets[COLORS];
    for (int c = 0; c < COLORS; c++) {
        const double mean = (double)sums[c] / (double)pixels;
        const double variance = (double)squares[c] / (double)pixels - mean * mean;
        const double scale = memory->scaling[c];  // The norm takes out the scaling's offset.
        gains[c] = (float)(weights[1][c] * scale / sqrt(scale * scale * variance + weights[2][c]));
        offsets[c] = (float)(weights[0][c] - mean * gains[c]);
    }
    if (first < last) store_factors(memory, step, gains, offsets);
}

// Scales the crop's bytes by the factors in input 0, between margins of zeros. Its window is one row of the crop.
// The output is one block, whose vectors hold a row's floats in order.
void unpack(const Memory *memory, const Step *step, int first, int last) {
    const size_t count = (size_t)step->window_width * COLORS;
    const size_t rest = (size_t)step->output.width * LANES - MARGIN - count;
    float gains[PERIOD];
    float offsets[PERIOD];
    memcpy(gains, row_of(memory, &step->inputs[0], 0, 0) + GAINS, sizeof gains);
    memcpy(offsets, row_of(memory, &step->inputs[0], 0, 0) + OFFSETS, sizeof offsets);
    for (int y = first; y < last; y++) {
        const uint8_t *restrict bytes = memory->pixels + y * count;
        float *restrict row = (float *)row_of(memory, &step->output, 0, y) + MARGIN;
        memset(row - MARGIN, 0, MARGIN * sizeof(float));
        size_t done = 0;
        for (; done + PERIOD <= count; done += PERIOD) {
            for (size_t i = 0; i < PERIOD; i++) row[done + i] = (float)bytes[done + i] * gains[i] + offsets[i];
        }
        for (size_t i = 0; done + i < count; i++) row[done + i] = (float)bytes[done + i] * gains[i] + offsets[i];
        memset(row + count, 0, rest * sizeof(float));
    }
}
