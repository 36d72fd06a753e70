// The factors that `blend` applies: an instance norm's, and a gate's.

#include <math.h>

#include "step.h"

// Finds the mean and the variance of a run whose vectors lie `pitch` apart. Two passes lose no digits to a large mean.
INLINE void moments(const Vector *run, int count, ptrdiff_t pitch, Vector *mean, Vector *variance) {
    Vector sum = splat(0);
    for (int i = 0; i < count; i++) sum += run[i * pitch];
    const Vector centre = sum / (float)count;
    Vector squares = splat(0);
    for (int i = 0; i < count; i++) squares = multiply_add(run[i * pitch] - centre, run[i * pitch] - centre, squares);
    *mean = centre;
    *variance = squares / (float)count;
}

// Gives each row of input 0 two pixels: its mean and its variance.
void row_moments(const Memory *memory, const Step *step, int first, int last) {
    const Map *input = &step->inputs[0];
    for (int block = 0; block < blocks_of(input); block++) {
        for (int y = first; y < last; y++) {
            Vector *output = row_of(memory, &step->output, block, y);
            moments(row_of(memory, input, block, y), input->width, 1, &output[0], &output[1]);
        }
    }
}

// Turns a whole map of row moments into two pixels: the gains and the biases that normalise the instance.
// Each block's weights are the norm's bias, gain and epsilon.
void norm_factors(const Memory *memory, const Step *step, int first, int last) {
    const Map *input = &step->inputs[0];
    for (int block = 0; first < last && block < blocks_of(input); block++) {
        const Vector *weights = memory->weights + step->weights + (ptrdiff_t)block * 3;
        const Vector *rows = row_of(memory, input, block, 0);
        Vector mean;
        Vector between_rows;
        Vector within_rows;
        Vector unused;
        moments(rows, input->height, 2, &mean, &between_rows);
        moments(rows + 1, input->height, 2, &within_rows, &unused);
        Vector deviation = between_rows + within_rows + weights[2];
        for (int lane = 0; lane < LANES; lane++) deviation[lane] = sqrtf(deviation[lane]);
        Vector *output = row_of(memory, &step->output, block, 0);
        output[0] = weights[1] / deviation;
        output[1] = weights[0] - mean * output[0];
    }
}

INLINE float *channel_of(const Memory *memory, const Map *map, int channel) {
    return (float *)row_of(memory, map, channel / LANES, 0) + channel % LANES;
}

// Normalises each run of `window_width` channels of one pixel. Each block's weights are the bias, gain and epsilon.
void group_norm(const Memory *memory, const Step *step, int first, int last) {
    const Map *input = &step->inputs[0];
    const int size = step->window_width;
    *row_of(memory, &step->output, blocks_of(input) - 1, 0) = splat(0);  // For the lanes that hold no channel.
    for (int start = 0; first < last && start < input->channels; start += size) {
        float mean = 0;
        for (int c = start; c < start + size; c++) mean += *channel_of(memory, input, c);
        mean /= (float)size;
        float squares = 0;
        for (int c = start; c < start + size; c++) {
            const float deviation = *channel_of(memory, input, c) - mean;
            squares += deviation * deviation;
        }
        for (int c = start; c < start + size; c++) {
            const Vector *weights = memory->weights + step->weights + (ptrdiff_t)(c / LANES) * 3;
            const float gain = weights[1][c % LANES] / sqrtf(squares / (float)size + weights[2][c % LANES]);
            *channel_of(memory, &step->output, c) =
                (*channel_of(memory, input, c) - mean) * gain + weights[0][c % LANES];
        }
    }
}

void sigmoid(const Memory *memory, const Step *step, int first, int last) {
    const Map *input = &step->inputs[0];
    for (int block = 0; block < blocks_of(input); block++) {
        for (int y = first; y < last; y++) {
            const float *values = (const float *)row_of(memory, input, block, y);
            float *output = (float *)row_of(memory, &step->output, block, y);
            for (int i = 0; i < input->width * LANES; i++) output[i] = 1 / (1 + expf(-values[i]));
        }
    }
}
