// Depthwise convolutions: 3x3, with padding 1 and a stride of 1 or 2, and over a whole map.

#include "step.h"

enum { SIDE = 3, WEIGHTS_PER_BLOCK = 1 + SIDE * SIDE, TILE_PIXELS = 8 };

// The three input rows under one output row, and their weights.
typedef struct {
    const Vector *rows[SIDE];
    const Vector *taps[SIDE];
    const Vector *bias;
    int width;
} Window;

// Computes `pixels` outputs from x on. Their sums do not wait for each other. `pixels` and `stride` must be constants.
INLINE void tile(const Window *window, int x, int pixels, int stride, int activation, Vector *output) {
    const int last = pixels - 1;
    Vector sums[TILE_PIXELS];
    UNROLLED for (int p = 0; p < pixels; p++) sums[p] = *window->bias;
    if (x > 0) {
        UNROLLED for (int i = 0; i < SIDE; i++) {
            sums[0] = multiply_add(window->rows[i][x * stride - 1], window->taps[i][0], sums[0]);
        }
    }
    if ((x + last) * stride + 1 < window->width) {
        UNROLLED for (int i = 0; i < SIDE; i++) {
            sums[last] = multiply_add(window->rows[i][(x + last) * stride + 1], window->taps[i][2], sums[last]);
        }
    }
    UNROLLED for (int i = 0; i < SIDE; i++) {
        const Vector *row = window->rows[i] + (ptrdiff_t)x * stride;
        const Vector *taps = window->taps[i];
        UNROLLED for (int column = 0; column <= last * stride; column++) {
            Vector value = row[column];
            IN_REGISTER(value);
            UNROLLED for (int tap = 0; tap < SIDE; tap++) {
                const int center = column + 1 - tap;  // Of the window that has this column under this tap.
                if (center < 0 || center > last * stride || center % stride) continue;
                sums[center / stride] = multiply_add(value, taps[tap], sums[center / stride]);
            }
        }
    }
    UNROLLED for (int p = 0; p < pixels; p++) output[x + p] = activated(sums[p], activation);
}

INLINE void convolve(const Memory *memory, const Step *step, int first, int last, int stride, int activation) {
    static const Vector no_taps[SIDE];
    const Map input = step->inputs[0];
    const Map output = step->output;
    const Memory at = *memory;
    for (int block = 0; block < blocks_of(&output); block++) {
        const Vector *weights = at.weights + step->weights + (ptrdiff_t)block * WEIGHTS_PER_BLOCK;
        for (int y = first; y < last; y++) {
            // A row of padding is the middle row again, under taps of zero.
            const int middle = y * stride;
            const int has_above = middle > 0;
            const int has_below = middle + 1 < input.height;
            const Window window = {
                .rows = {row_of(&at, &input, block, middle - has_above), row_of(&at, &input, block, middle),
                         row_of(&at, &input, block, middle + has_below)},
                .taps = {has_above ? weights + 1 : no_taps, weights + 1 + SIDE,
                         has_below ? weights + 1 + SIDE + SIDE : no_taps},
                .bias = weights,
                .width = input.width,
            };
            Vector *row = row_of(&at, &output, block, y);
            int x = 0;
            for (; x + TILE_PIXELS <= output.width; x += TILE_PIXELS)
                tile(&window, x, TILE_PIXELS, stride, activation, row);
            if (x + 4 <= output.width) {
                tile(&window, x, 4, stride, activation, row);
                x += 4;
            }
            for (; x < output.width; x++) tile(&window, x, 1, stride, activation, row);
        }
    }
}

// Convolves input 0. Each block's weights are its bias and nine taps.
void depthwise(const Memory *memory, const Step *step, int first, int last) {
    if (step->stride_height == 2) {
        convolve(memory, step, first, last, 2, step->activation);
    } else if (step->activation == RELU) {  // OSNet's case has no branch on its activation.
        convolve(memory, step, first, last, 1, RELU);
    } else {
        convolve(memory, step, first, last, 1, step->activation);
    }
}

// Gives one pixel for the whole of input 0. Each block's weights are its bias, and a tap for each pixel.
void global_depthwise(const Memory *memory, const Step *step, int first, int last) {
    const Map *input = &step->inputs[0];
    const Vector *weights = memory->weights + step->weights;
    for (int block = 0; first < last && block < blocks_of(input); block++) {
        Vector sum = *weights++;
        for (int y = 0; y < input->height; y++) {
            const Vector *row = row_of(memory, input, block, y);
            Vector row_sum = splat(0);
            for (int x = 0; x < input->width; x++) row_sum = multiply_add(row[x], *weights++, row_sum);
            sum += row_sum;
        }
        *row_of(memory, &step->output, block, 0) = activated(sum, step->activation);
    }
}
