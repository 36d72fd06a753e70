// The first convolution, in FP32 and with stride 2: 7x7 with padding 3, or 3x3 with padding 1.
//
// Down a column, the 7x7 one is a filter of 4 taps on the even rows plus one of 3 taps on the odd rows. Winograd's
// method gives 4 outputs of both from 13 products in place of 28. It evaluates rows and taps as polynomials at the
// points 0, 1, -1, 2, -2, 1/2 and infinity, multiplies there, and interpolates. packing.py evaluates the taps.

#include "gemm.h"

enum {
    ROW_TAPS = 7 * COLORS,  // The floats under the window in one row.
    PITCH = 2 * COLORS,     // The floats from one window to the next.
    TILE_ROWS = 4,
    POINTS = 7,
    CHUNK = 16,  // Output columns at a time, which keeps all that is below in the first-level cache.
    SPAN = ((CHUNK - 1) * PITCH + ROW_TAPS + LANES - 1) / LANES,  // The vectors under a chunk in one row.
    GROUP = 32 / LANES,                                           // Output blocks at a time.
    WEIGHTS_PER_POINT = 1 + 2 * ROW_TAPS,
};

static const float TO_POINTS[POINTS][POINTS] = {
    {-2, 4, 2.5F, -5, -0.5F, 1, 0},  // 0
    {0, 2, -2, -4.5F, 0.5F, 1, 0},   // 1
    {0, -2, 6, -3.5F, -1.5F, 1, 0},  // -1
    {0, 1, -1.5F, -2, 1.5F, 1, 0},   // 2
    {0, -1, 2.5F, 0, -2.5F, 1, 0},   // -2
    {0, 4, 0, -5, 0, 1, 0},          // 1/2
    {0, -2, 4, 2.5F, -5, -0.5F, 1},  // Infinity, where the odd rows' shorter filter is zero.
};

static const float TO_ROWS[TILE_ROWS][POINTS] = {
    {1, 1, 1, 1, 1, 1, 0},
    {0, 1, -1, 2, -2, 0.5F, 0},
    {0, 1, 1, 4, 4, 0.25F, 0},
    {0, 1, -1, 8, -8, 0.125F, 1},
};

// Sums values by a row of one of the constant tables. The compiler drops the terms that are zero.
INLINE Vector weighted_sum(const float factors[POINTS], const Vector values[POINTS]) {
    Vector sum = splat(-0.0F);  // Adding to this zero costs nothing.
    UNROLLED for (int i = 0; i < POINTS; i++) {
        if (factors[i] == 1) {
            sum += values[i];
        } else if (factors[i] == -1) {
            sum -= values[i];
        } else if (factors[i] != 0) {
            sum = multiply_add(splat(factors[i]), values[i], sum);
        }
    }
    return sum;
}

// Evaluates every other row from `top` on, under one chunk, at the first `points` points.
INLINE void evaluate(const Memory *memory, const Map *image, int top, int column, int points, Vector out[][SPAN]) {
    static const Vector outside[SPAN];
    const Vector *rows[POINTS];
    UNROLLED for (int i = 0; i < points; i++) {
        const int y = top + 2 * i;
        rows[i] = y < 0 || y >= image->height ? outside : row_of(memory, image, 0, y) + column * PITCH / LANES;
    }
    for (int x = 0; x < SPAN; x++) {
        Vector values[POINTS] = {0};
        UNROLLED for (int i = 0; i < points; i++) values[i] = rows[i][x];
        UNROLLED for (int point = 0; point < points; point++) out[point][x] = weighted_sum(TO_POINTS[point], values);
    }
}

// Turns one block's products at the points into those of a tile's rows that are wanted, and not NULL.
INLINE void interpolate(const Vector products[POINTS][CHUNK], int count, int activation, Vector *rows[TILE_ROWS]) {
    for (int x = 0; x < count; x++) {
        Vector values[POINTS];
        UNROLLED for (int point = 0; point < POINTS; point++) values[point] = products[point][x];
        UNROLLED for (int i = 0; i < TILE_ROWS; i++) {
            if (rows[i]) rows[i][x] = activated(weighted_sum(TO_ROWS[i], values), activation);
        }
    }
}

// Computes a chunk of the tile that starts at row `top`, and stores those of its rows that lie in [first, last).
static void stem_chunk(const Memory *memory, const Step *step, int top, int column, int first, int last) {
    const Map *output = &step->output;
    const int count = smaller(CHUNK, output->width - column);
    Vector even[POINTS][SPAN];
    Vector odd[POINTS][SPAN];
    evaluate(memory, &step->inputs[0], 2 * top - STEM_PADDING, column, POINTS, even);
    evaluate(memory, &step->inputs[0], 2 * top - STEM_PADDING + 1, column, POINTS - 1, odd);

    for (int block = 0; block < blocks_of(output); block += GROUP) {
        const int blocks = smaller(GROUP, blocks_of(output) - block);
        Vector products[GROUP][POINTS][CHUNK];
        for (int point = 0; point < POINTS; point++) {
            const Gemm gemm = {
                .sources = {{even[point], 1, ROW_TAPS}, {odd[point], 1, point < POINTS - 1 ? ROW_TAPS : 0}},
                .weights = memory->weights + step->weights + ((ptrdiff_t)block * POINTS + point) * WEIGHTS_PER_POINT,
                .weights_plane = (ptrdiff_t)POINTS * WEIGHTS_PER_POINT,
                .epilogue = {.output = (Vector *)products + (ptrdiff_t)point * CHUNK,
                             .output_plane = (ptrdiff_t)POINTS * CHUNK},
            };
            run_gemm(&gemm, CHUNK, blocks, PITCH);
        }
        for (int b = 0; b < blocks; b++) {
            Vector *rows[TILE_ROWS];
            for (int y = top; y < top + TILE_ROWS; y++) {
                rows[y - top] = y >= first && y < last ? row_of(memory, output, block + b, y) + column : NULL;
            }
            interpolate(products[b], count, step->activation, rows);
        }
    }
}

// Convolves what `unpack` made. Tiles start at multiples of 4, so a row's value never depends on the range asked for.
void stem(const Memory *memory, const Step *step, int first, int last) {
    for (int top = first - first % TILE_ROWS; top < last; top += TILE_ROWS) {
        for (int column = 0; column < step->output.width; column += CHUNK) {
            stem_chunk(memory, step, top, column, first, last);
        }
    }
}

// Convolves what `unpack` made with a 3x3 window, which is too small to gain from Winograd's method.
// Each block's weights are its bias, and its taps as [row][column][colour].
void small_stem(const Memory *memory, const Step *step, int first, int last) {
    enum { SIDE = 3, TAPS = SIDE * COLORS, MARGIN = (STEM_PADDING - 1) * COLORS, RUN = 4 * CHUNK };
    static const float outside[RUN * PITCH + TAPS];
    const Map *image = &step->inputs[0];
    for (int y = first; y < last; y++) {
        for (int x = 0; x < step->output.width; x += RUN) {
            Gemm gemm = {
                .weights = memory->weights + step->weights,
                .weights_plane = 1 + SIDE * TAPS,
                .epilogue = epilogue_of(memory, step, y),
            };
            gemm.epilogue.output += x;
            for (int i = 0; i < SIDE; i++) {
                const int row = 2 * y + i - 1;
                const float *values = (const float *)row_of(memory, image, 0, clamped(row, 0, image->height - 1));
                values = row < 0 || row >= image->height ? outside : values + MARGIN + (ptrdiff_t)x * PITCH;
                gemm.sources[i] = (Source){values, 0, TAPS};
            }
            run_gemm(&gemm, smaller(RUN, step->output.width - x), blocks_of(&step->output), PITCH);
        }
    }
}
