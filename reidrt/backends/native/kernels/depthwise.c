// The depthwise 3x3 convolution, with padding 1 and a stride of 1 or 2.

#include "step.h"

enum { SIDE = 3, WEIGHTS_A_BLOCK = 1 + SIDE * SIDE };

// The three input rows under one output row, and their weights.
typedef struct {
    const Vector *rows[SIDE];
    Vector taps[SIDE][SIDE];
    Vector bias;
} Window;

// Adds input column x, under one column of the taps, to a sum.
INLINE Vector add_column(const Window *window, int x, int tap, Vector sum) {
    UNROLLED for (int i = 0; i < SIDE; i++) sum = multiply_add(window->rows[i][x], window->taps[i][tap], sum);
    return sum;
}

// Each input column is loaded once. It ends one output, and adds to the next two.
INLINE void every_column(const Window *window, int width, Vector *output, int activation) {
    Vector current = add_column(window, 0, 1, window->bias);
    Vector next = add_column(window, 0, 0, window->bias);
    for (int x = 1; x < width; x++) {
        const Vector finished = add_column(window, x, 2, current);
        current = add_column(window, x, 1, next);
        next = add_column(window, x, 0, window->bias);
        output[x - 1] = activated(finished, activation);
    }
    output[width - 1] = activated(current, activation);
}

INLINE void every_other_column(const Window *window, int width, Vector *output, int activation) {
    for (int x = 0; x < width; x += 2) {
        Vector sum = add_column(window, x, 1, window->bias);
        if (x > 0) sum = add_column(window, x - 1, 0, sum);
        if (x + 1 < width) sum = add_column(window, x + 1, 2, sum);
        output[x / 2] = activated(sum, activation);
    }
}

INLINE void convolve(const Memory *memory, const Step *step, int first, int last, int stride, int activation) {
    const Map input = step->inputs[0];
    const Map output = step->output;
    const Memory at = *memory;
    for (int block = 0; block < blocks_of(&output); block++) {
        const Vector *weights = at.weights + step->weights + (ptrdiff_t)block * WEIGHTS_A_BLOCK;
        for (int y = first; y < last; y++) {
            static const Vector no_taps[SIDE];
            Window window;
            window.bias = weights[0];
            UNROLLED for (int i = 0; i < SIDE; i++) {
                // A row of padding is a real row under taps of zero.
                const int wanted = y * stride - 1 + i;
                const int row = clamped(wanted, 0, input.height - 1);
                const Vector *taps = row == wanted ? weights + 1 + (ptrdiff_t)i * SIDE : no_taps;
                window.rows[i] = row_of(&at, &input, block, row);
                UNROLLED for (int tap = 0; tap < SIDE; tap++) window.taps[i][tap] = taps[tap];
            }
            if (stride == 1) {
                every_column(&window, input.width, row_of(&at, &output, block, y), activation);
            } else {
                every_other_column(&window, input.width, row_of(&at, &output, block, y), activation);
            }
        }
    }
}

// Convolves input 0. Each block's weights are its bias and nine taps.
void depthwise(const Memory *memory, const Step *step, int first, int last) {
    if (step->stride_height == 1 && step->activation == RELU) {  // OSNet's case gets a loop with no branches.
        convolve(memory, step, first, last, 1, RELU);
    } else {
        convolve(memory, step, first, last, step->stride_height, step->activation);
    }
}
