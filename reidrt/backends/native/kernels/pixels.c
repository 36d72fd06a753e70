// From a crop's bytes to the rows that the first convolution reads.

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
