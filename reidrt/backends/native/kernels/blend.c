// A sum of maps, each scaled channel by channel. It applies gates and norms, and adds shortcuts.

#include "step.h"

INLINE void blend_terms(const Memory *memory, const Step *step, int first, int last, int terms) {
    const int width = step->output.width;
    const int activation = step->activation;
    for (int block = 0; block < blocks_of(&step->output); block++) {
        const Vector *weights = memory->weights + step->weights + (ptrdiff_t)block * 2;
        Vector bias = weights[0];
        Vector gains[MAX_TERMS];
        UNROLLED for (int term = 0; term < terms; term++) {
            const Map *factors = &step->inputs[MAX_TERMS + term];
            gains[term] = weights[1];
            if (factors->width > 0) gains[term] *= row_of(memory, factors, block, 0)[0];
            if (factors->width > 1) bias += weights[1] * row_of(memory, factors, block, 0)[1];
        }
        for (int y = first; y < last; y++) {
            const Vector *rows[MAX_TERMS];
            UNROLLED for (int term = 0; term < terms; term++) rows[term] =
                row_of(memory, &step->inputs[term], block, y);
            Vector *output = row_of(memory, &step->output, block, y);
            for (int x = 0; x < width; x++) {
                Vector sum = bias;
                UNROLLED for (int term = 0; term < terms; term++) sum = multiply_add(rows[term][x], gains[term], sum);
                output[x] = activated(sum, activation);
            }
        }
    }
}

// Sums the first inputs, up to MAX_TERMS of them. Input MAX_TERMS + i may hold factors for input i: one pixel of gains,
// and perhaps a second of biases. Each block's weights are a bias and a gain for the whole sum.
void blend(const Memory *memory, const Step *step, int first, int last) {
    if (step->inputs[3].channels) {
        blend_terms(memory, step, first, last, 4);
    } else if (step->inputs[2].channels) {
        blend_terms(memory, step, first, last, 3);
    } else if (step->inputs[1].channels) {
        blend_terms(memory, step, first, last, 2);
    } else {
        blend_terms(memory, step, first, last, 1);
    }
}
