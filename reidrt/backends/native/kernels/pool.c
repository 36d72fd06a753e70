// The maximum or the mean under a window.

#include <stdbool.h>

#include "step.h"

enum { MAX_WINDOW_ROWS = 3 };

INLINE Vector merged(Vector a, Vector b, bool is_max) {
    if (is_max) return larger(a, b);
    return a + b;
}

// Pools one output row from up to three input rows. Padding repeats the edge, which suits a maximum only.
INLINE void pool_row(const Step *step, const Vector *rows[], int height, int width, bool is_max, Vector *output) {
    const int last_column = step->inputs[0].width - 1;
    const int count = step->output.width;
    const int stride = step->stride_width;
    const int padding = step->padding;
    const float scale = is_max ? 1 : 1 / ((float)height * (float)width);
    for (int x = 0; x < count; x++) {
        Vector result;
        UNROLLED for (int j = 0; j < width; j++) {
            const int column = clamped(x * stride - padding + j, 0, last_column);
            Vector value = rows[0][column];
            UNROLLED for (int i = 1; i < height; i++) value = merged(value, rows[i][column], is_max);
            result = j ? merged(result, value, is_max) : value;
        }
        output[x] = result * scale;
    }
}

// Pools by a small window whose sides are constants.
INLINE void pool_small(const Memory *memory, const Step *step, int first, int last, int side, bool is_max) {
    const Map *input = &step->inputs[0];
    for (int block = 0; block < blocks_of(input); block++) {
        for (int y = first; y < last; y++) {
            const Vector *rows[MAX_WINDOW_ROWS];
            UNROLLED for (int i = 0; i < side; i++) {
                const int row = clamped(y * step->stride_height - step->padding + i, 0, input->height - 1);
                rows[i] = row_of(memory, input, block, row);
            }
            pool_row(step, rows, side, side, is_max, row_of(memory, &step->output, block, y));
        }
    }
}

// Merges a run of at least one vector, in four chains so that no addition waits for the one before.
INLINE Vector merged_run(const Vector *run, int count, bool is_max) {
    Vector result = run[0];
    int x = 1;
    for (; x + 4 <= count; x += 4) {
        const Vector four = merged(merged(run[x], run[x + 1], is_max), merged(run[x + 2], run[x + 3], is_max), is_max);
        result = merged(result, four, is_max);
    }
    for (; x < count; x++) result = merged(result, run[x], is_max);
    return result;
}

// Pools by a window of any size. It is cut off at the map's edges.
INLINE void pool_any(const Memory *memory, const Step *step, int first, int last, bool is_max) {
    const Map *input = &step->inputs[0];
    const float scale = is_max ? 1 : 1 / ((float)step->window_height * (float)step->window_width);
    for (int block = 0; block < blocks_of(input); block++) {
        for (int y = first; y < last; y++) {
            const int top = y * step->stride_height - step->padding;
            const int first_row = clamped(top, 0, input->height - 1);
            const int last_row = smaller(top + step->window_height, input->height);
            for (int x = 0; x < step->output.width; x++) {
                const int left = x * step->stride_width - step->padding;
                const int column = clamped(left, 0, input->width - 1);
                const int count = smaller(left + step->window_width, input->width) - column;
                Vector result = merged_run(row_of(memory, input, block, first_row) + column, count, is_max);
                for (int row = first_row + 1; row < last_row; row++) {
                    const Vector run = merged_run(row_of(memory, input, block, row) + column, count, is_max);
                    result = merged(result, run, is_max);
                }
                row_of(memory, &step->output, block, y)[x] = result * scale;
            }
        }
    }
}

void max_pool(const Memory *memory, const Step *step, int first, int last) {
    if (step->window_height == 3 && step->window_width == 3) {
        pool_small(memory, step, first, last, 3, true);
    } else {
        pool_any(memory, step, first, last, true);
    }
}

// Averages whole rows, or a whole column of such averages. Either is one run in memory. They make up a global mean.
static void mean_of_runs(const Memory *memory, const Step *step, int first, int last) {
    const Map input = step->inputs[0];
    const Map output = step->output;
    const Memory at = *memory;
    const int count = step->window_height * input.width;
    const float scale = 1 / (float)count;
    for (int block = 0; block < blocks_of(&input); block++) {
        for (int y = first; y < last; y++) {
            const Vector *run = row_of(&at, &input, block, y * step->stride_height);
            *row_of(&at, &output, block, y) = merged_run(run, count, false) * scale;
        }
    }
}

void mean_pool(const Memory *memory, const Step *step, int first, int last) {
    const Map *input = &step->inputs[0];
    const bool rows_adjoin = step->window_height == 1 || input->row_mask < 0;
    if (step->window_width == input->width && step->padding == 0 && rows_adjoin) {
        mean_of_runs(memory, step, first, last);
    } else if (step->window_height == 2 && step->window_width == 2) {
        pool_small(memory, step, first, last, 2, false);
    } else {
        pool_any(memory, step, first, last, false);
    }
}
