// The FP32 GEMM behind every dense convolution: a run of pixels times a layer's weights.
// A tile is MR pixels by NR blocks of output channels, and lives in registers.
#pragma once

#include "step.h"

// Where a run of pixels has its values. In a map they come LANES channels at a time, and those groups lie `plane`
// vectors apart. In the stem's rows, whose pitch is not LANES, all of a pixel's values are one group.
typedef struct {
    const void *start;
    ptrdiff_t plane;
    int channels;
} Source;

// Where a run of results goes, and what is done to it on the way.
typedef struct {
    Source shortcut;  // Added to the result, if it has channels.
    Vector *output;
    ptrdiff_t output_plane;
    int activation;
} Epilogue;

typedef struct {
    Source sources[3];      // Each one's channels follow those of the one before. Only a stem has a third.
    const Vector *weights;  // For each output block: the bias, and then a vector for each source channel.
    ptrdiff_t weights_plane;
    Epilogue epilogue;
} Gemm;

enum { MAX_MR = 16, MAX_NR = 4 };

typedef Vector Sums[MAX_NR][MAX_MR];

// Cuts a count of rows from y on down to those that lie one after another in a map's memory.
INLINE int unbroken_rows(const Map *map, int y, int rows) {
    return map->row_mask < 0 ? rows : smaller(rows, map->row_mask + 1 - (y & map->row_mask));
}

// Counts the rows from y on that lie one after another in a step's output and in its first three inputs.
INLINE int adjoining_rows(const Step *step, int y, int last) {
    int rows = unbroken_rows(&step->output, y, last - y);
    for (int input = 0; input < 3; input++) rows = unbroken_rows(&step->inputs[input], y, rows);
    return rows;
}

// Describes the results of a step from row y on. Input 2 is its shortcut.
INLINE Epilogue epilogue_of(const Memory *memory, const Step *step, int y) {
    const Map *shortcut = &step->inputs[2];
    return (Epilogue){
        .shortcut = {row_of(memory, shortcut, 0, y), shortcut->plane, shortcut->channels},
        .output = row_of(memory, &step->output, 0, y),
        .output_plane = step->output.plane,
        .activation = step->activation,
    };
}

// Adds the shortcut to a tile's sums, applies the activation, and stores them.
INLINE void store_tile(Sums sums, const Epilogue *epilogue, int pixel, int block, int mr, int nr) {
    const int activation = epilogue->activation;
    UNROLLED for (int b = 0; b < nr; b++) {
        if (epilogue->shortcut.channels) {
            const Vector *shortcut = epilogue->shortcut.start;
            shortcut += (block + b) * epilogue->shortcut.plane + pixel;
            UNROLLED for (int p = 0; p < mr; p++) sums[b][p] += shortcut[p];
        }
        if (activation != LINEAR) {
            UNROLLED for (int p = 0; p < mr; p++) sums[b][p] = at_least(sums[b][p], 0);
        }
        if (activation == RELU6) {
            UNROLLED for (int p = 0; p < mr; p++) sums[b][p] = at_most(sums[b][p], 6);
        }
        Vector *output = epilogue->output + (block + b) * epilogue->output_plane + pixel;
        UNROLLED for (int p = 0; p < mr; p++) output[p] = sums[b][p];
    }
}

// Adds one source channel to a tile's sums.
INLINE void add_channel(Sums sums, const float *values, const Vector *weights, ptrdiff_t weights_plane, int mr, int nr,
                        int pitch) {
    Vector factors[MAX_NR];
    UNROLLED for (int b = 0; b < nr; b++) factors[b] = weights[b * weights_plane];
    UNROLLED for (int p = 0; p < mr; p++) {
        const Vector value = splat(values[(ptrdiff_t)p * pitch]);
        UNROLLED for (int b = 0; b < nr; b++) {
            sums[b][p] = multiply_add(factors[b], value, sums[b][p]);
            IN_ORDER(sums[b][p]);
        }
    }
}

// Computes one tile. `mr`, `nr` and `pitch`, the floats from one source pixel
// to the next, must be constants.
INLINE void tile(const Gemm *gemm, int pixel, int block, int mr, int nr, int pitch) {
    Sums sums;
    const ptrdiff_t weights_plane = gemm->weights_plane;
    const Vector *weights = gemm->weights + block * weights_plane;
    UNROLLED for (int b = 0; b < nr; b++) {
        UNROLLED for (int p = 0; p < mr; p++) sums[b][p] = weights[b * weights_plane];
    }
    weights++;

    // A small tile takes several channels per turn, to pay for the loop. One that fills the registers takes a single
    // channel: with more, GCC keeps some of its sums on the stack.
    const int fills_registers = mr * nr >= REGISTERS * 3 / 4;
    const int turn = nr == 1 ? 4 : fills_registers ? 1 : 2;
    for (const Source *source = gemm->sources; source < gemm->sources + (pitch == LANES ? 2 : 3); source++) {
        const int group_channels = pitch == LANES ? LANES : source->channels;
        const float *group = source->start;
        for (int left = source->channels; left > 0; left -= group_channels, group += source->plane * LANES) {
            const float *values = group + (ptrdiff_t)pixel * pitch;
            const float *end = values + smaller(left, group_channels);
            const float *end_of_turns = end - (unsigned)smaller(left, group_channels) % turn;
            ROLLED for (; values < end_of_turns; values += turn, weights += turn) {
                OPAQUE(values);
                UNROLLED for (int i = 0; i < turn; i++) {
                    add_channel(sums, values + i, weights + i, weights_plane, mr, nr, pitch);
                }
            }
            ROLLED for (; turn > 1 && values < end; values++, weights++) {
                add_channel(sums, values, weights, weights_plane, mr, nr, pitch);
            }
        }
    }

    store_tile(sums, &gemm->epilogue, pixel, block, mr, nr);
}

// Covers a run of pixels with tiles of `mr` pixels, and its end with narrower ones.
INLINE void strip(const Gemm *gemm, int count, int block, int mr, int nr, int pitch) {
    int pixel = 0;
    // Two left over would run one by one. With one tile of six fewer, they make up tiles of four.
    const int wide_end = mr == 6 && count % mr == 2 ? count - mr : count;
    for (; pixel + mr <= wide_end; pixel += mr) tile(gemm, pixel, block, mr, nr, pitch);
    for (; pixel + 4 <= count; pixel += 4) tile(gemm, pixel, block, 4, nr, pitch);
    for (; pixel < count; pixel++) tile(gemm, pixel, block, 1, nr, pitch);
}

// Computes `blocks` output blocks for `count` pixels. Each tile fills the registers, which hides the latency of a
// multiply-add and has each loaded value serve several.
INLINE void run_gemm(const Gemm *gemm, int count, int blocks, int pitch) {
    for (int block = 0; block < blocks;) {
        const int left = blocks - block;
        if (left == 1) {
            strip(gemm, count, block, REGISTERS == 32 ? 16 : 8, 1, pitch);
            block += 1;
        } else if (REGISTERS == 32 && left % 3 != 0 && left % 4 != 1 && left > 3) {
            strip(gemm, count, block, 6, 4, pitch);
            block += 4;
        } else if (left == 2 || (REGISTERS == 16 && left > 3)) {
            strip(gemm, count, block, REGISTERS == 32 ? 8 : 6, 2, pitch);
            block += 2;
        } else {
            strip(gemm, count, block, REGISTERS == 32 ? 8 : 4, 3, pitch);
            block += 3;
        }
    }
}
