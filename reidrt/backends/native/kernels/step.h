// What Python hands to a kernel. plan.py declares the same records, and each kernel's entry in catalog.py checks them
// before anything runs, so a kernel trusts every number here.
#pragma once

#include <stddef.h>

#include "vector.h"

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

// A feature map, stored as [block of LANES channels][row][column], one vector per pixel.
// A map that only carries a band of rows from one step to the next is a ring, which stores the latest few rows.
typedef struct {
    int32_t offset;    // Of its first vector in the arena.
    int32_t plane;     // Vectors from one block to the next.
    int32_t row_mask;  // Row y is stored at y & row_mask. A whole map has all bits set.
    int32_t channels;  // Zero for an input that is left out.
    int32_t height;
    int32_t width;
} Map;

typedef enum { LINEAR, RELU, RELU6 } Activation;

enum { MAX_TERMS = 4, COLORS = 3, STEM_PADDING = 3 };

// One layer. Each kernel says what it makes of the inputs and the weights.
typedef struct {
    int32_t kernel;
    int32_t activation;
    int32_t weights;  // The offset of its first vector among the weights.
    int32_t window_height;
    int32_t window_width;
    int32_t stride_height;
    int32_t stride_width;
    int32_t padding;
    Map output;
    Map inputs[2 * MAX_TERMS];
} Step;

typedef struct {
    Vector *arena;
    const Vector *weights;
    const uint8_t *pixels;  // The crop, as [row][column][3].
    const float *scaling;   // A gain for each colour, and then an offset for each.
} Memory;

// Computes rows [first, last) of a step's output.
typedef void Kernel(const Memory *memory, const Step *step, int first, int last);

// Every kernel, in the order of catalog.py. library.py compares the two lists.
// clang-format off
#define FP32_KERNELS(each) \
    each(pixel_factors) each(unpack) each(stem) each(pointwise) each(depthwise) each(blend) each(max_pool) \
    each(mean_pool) each(row_moments) each(norm_factors) each(sigmoid) each(pixel_norm_factors) \
    each(group_norm) each(global_depthwise) each(small_stem)
#ifdef HAS_INT16
#define KERNELS(each) FP32_KERNELS(each) each(quantize) each(pointwise_int16)
#else
#define KERNELS(each) FP32_KERNELS(each)
#endif
// clang-format on

#define DECLARED(name) Kernel name;
KERNELS(DECLARED)

INLINE int smaller(int a, int b) { return a < b ? a : b; }

INLINE int clamped(int value, int low, int high) { return value < low ? low : smaller(value, high); }

INLINE int blocks_of(const Map *map) { return (map->channels + LANES - 1) / LANES; }

INLINE Vector *row_of(const Memory *memory, const Map *map, int block, int y) {
    return memory->arena + map->offset + (ptrdiff_t)block * map->plane + (ptrdiff_t)(y & map->row_mask) * map->width;
}

INLINE Vector activated(Vector x, int activation) {
    if (activation == LINEAR) return x;
    return activation == RELU ? at_least(x, 0) : at_most(at_least(x, 0), 6);
}
