// The matrix product behind every dense convolution: a run of pixels times a layer's weights.
#pragma once

#include "step.h"

// Where a run of pixels has its values. In a map they come LANES channels at a time, and those groups lie `plane`
// vectors apart. In the stem's rows, whose pitch is not LANES, all of a pixel's values are one group.
typedef struct {
    const Vector *start;
    ptrdiff_t plane;
    int channels;
} Source;

typedef struct {
    Source sources[2];      // The channels of the second follow those of the first.
    const Vector *weights;  // For each output block: the bias, and then a vector for each source channel.
    ptrdiff_t weights_plane;
    Source shortcut;  // Added to the result, if it has channels.
    Vector *output;
    ptrdiff_t output_plane;
    int activation;
} Product;

enum { MAX_TILE_PIXELS = 16, MAX_TILE_BLOCKS = 4 };

typedef Vector Sums[MAX_TILE_BLOCKS][MAX_TILE_PIXELS];

// Adds one source channel to a tile's sums.
INLINE void add_channel(Sums sums, const float *values, const Vector *weights, ptrdiff_t weights_plane, int pixels,
                        int blocks, int pitch) {
    Vector factors[MAX_TILE_BLOCKS];
    UNROLLED for (int b = 0; b < blocks; b++) factors[b] = weights[b * weights_plane];
    UNROLLED for (int p = 0; p < pixels; p++) {
        const Vector value = splat(values[(ptrdiff_t)p * pitch]);
        UNROLLED for (int b = 0; b < blocks; b++) {
            sums[b][p] = multiply_add(factors[b], value, sums[b][p]);
            IN_ORDER(sums[b][p]);
        }
    }
}

// Computes `pixels` x `blocks` output vectors in registers. Those two and `pitch`, the floats from one source pixel
// to the next, must be constants.
INLINE void tile(const Product *product, int pixel, int block, int pixels, int blocks, int pitch) {
    Sums sums;
    const ptrdiff_t weights_plane = product->weights_plane;
    const Vector *weights = product->weights + block * weights_plane;
    UNROLLED for (int b = 0; b < blocks; b++) {
        UNROLLED for (int p = 0; p < pixels; p++) sums[b][p] = weights[b * weights_plane];
    }
    weights++;

    // A small tile takes several channels a turn, to pay for the loop. One that fills the registers takes a single
    // channel: with more, GCC keeps some of its sums on the stack.
    const int fills_registers = pixels * blocks >= REGISTERS * 3 / 4;
    const int turn = blocks == 1 ? 4 : fills_registers ? 1 : 2;
    for (const Source *source = product->sources; source < product->sources + 2; source++) {
        const int group_channels = pitch == LANES ? LANES : source->channels;
        const Vector *group = source->start;
        for (int left = source->channels; left > 0; left -= group_channels, group += source->plane) {
            const float *values = (const float *)group + (ptrdiff_t)pixel * pitch;
            const float *end = values + smaller(left, group_channels);
            const float *end_of_turns = end - (unsigned)smaller(left, group_channels) % turn;
            ROLLED for (; values < end_of_turns; values += turn, weights += turn) {
                OPAQUE(values);
                UNROLLED for (int i = 0; i < turn; i++) {
                    add_channel(sums, values + i, weights + i, weights_plane, pixels, blocks, pitch);
                }
            }
            ROLLED for (; turn > 1 && values < end; values++, weights++) {
                add_channel(sums, values, weights, weights_plane, pixels, blocks, pitch);
            }
        }
    }

    const int activation = product->activation;
    UNROLLED for (int b = 0; b < blocks; b++) {
        if (product->shortcut.channels) {
            const Vector *shortcut = product->shortcut.start + (block + b) * product->shortcut.plane + pixel;
            UNROLLED for (int p = 0; p < pixels; p++) sums[b][p] += shortcut[p];
        }
        if (activation != LINEAR) {
            UNROLLED for (int p = 0; p < pixels; p++) sums[b][p] = at_least(sums[b][p], 0);
        }
        if (activation == RELU6) {
            UNROLLED for (int p = 0; p < pixels; p++) sums[b][p] = at_most(sums[b][p], 6);
        }
        Vector *output = product->output + (block + b) * product->output_plane + pixel;
        UNROLLED for (int p = 0; p < pixels; p++) output[p] = sums[b][p];
    }
}

// Covers a run of pixels with tiles of `widest` pixels, and its end with narrower ones.
INLINE void strip(const Product *product, int count, int block, int widest, int blocks, int pitch) {
    int pixel = 0;
    // Two left over would run one by one. With one tile of six fewer, they make up tiles of four.
    const int wide_end = widest == 6 && count % widest == 2 ? count - widest : count;
    for (; pixel + widest <= wide_end; pixel += widest) tile(product, pixel, block, widest, blocks, pitch);
    for (; pixel + 4 <= count; pixel += 4) tile(product, pixel, block, 4, blocks, pitch);
    for (; pixel < count; pixel++) tile(product, pixel, block, 1, blocks, pitch);
}

// Computes `blocks` output blocks for `count` pixels. Each tile fills the registers, which hides the latency of a
// multiply-add and has each loaded value serve several.
INLINE void multiply(const Product *product, int count, int blocks, int pitch) {
    for (int block = 0; block < blocks;) {
        const int left = blocks - block;
        if (left == 1) {
            strip(product, count, block, REGISTERS == 32 ? 16 : 8, 1, pitch);
            block += 1;
        } else if (REGISTERS == 32 && left % 3 != 0 && left % 4 != 1 && left > 3) {
            strip(product, count, block, 6, 4, pitch);
            block += 4;
        } else if (left == 2 || (REGISTERS == 16 && left > 3)) {
            strip(product, count, block, REGISTERS == 32 ? 8 : 6, 2, pitch);
            block += 2;
        } else {
            strip(product, count, block, REGISTERS == 32 ? 8 : 4, 3, pitch);
            block += 3;
        }
    }
}
