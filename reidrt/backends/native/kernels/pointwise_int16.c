// The 1x1 convolution with 16-bit integer products. Its sums are exact, so they do not depend on their order.
// A tile is MR pixels of one row by NR blocks of output channels, and lives in registers.

#include "gemm.h"
#include "int16.h"

#ifdef HAS_INT16

enum {
    OCTET = 8,  // The channels per turn of the loop. Two pixels' values of them fill eight words.
    PAIRS = OCTET / 2,
    OCTETS_PER_BLOCK = LANES / OCTET,
};

// Each output block's weights: the bias, the value of a weight's step, and a vector for each pair of input channels.
enum { BIAS, WEIGHT_STEP, FIRST_PAIR };

// A word of a map, whose memory holds floats at other times.
typedef int32_t __attribute__((may_alias)) Word;

typedef Words IntegerSums[MAX_NR][MAX_MR];

// Rows that lie one after another in the memory of each map.
typedef struct {
    const Vector *input;
    ptrdiff_t input_plane;
    int input_width;
    int octets;
    const Vector *weights;
    ptrdiff_t weights_plane;
    int rows;
    int width;
    Epilogue epilogue;
} IntegerGemm;

// Adds one pair of an octet's channels to a tile's sums, or starts the sums with it.
INLINE void add_pair(IntegerSums sums, const Word *words, const Vector *weights[], int pair, int starts, int mr,
                     int nr) {
    Words factors[MAX_NR];
    UNROLLED for (int b = 0; b < nr; b++) factors[b] = (Words)weights[b][pair];
    UNROLLED for (int p = 0; p < mr; p++) {
        const Words values = splat_word(words[p / 2 * LANES + p % 2 * 2 + pair / 2 * 4 + pair % 2]);
        UNROLLED for (int b = 0; b < nr; b++) {
            sums[b][p] = starts ? products(values, factors[b]) : add_products(sums[b][p], values, factors[b]);
        }
    }
}

// Computes one tile, from an even pixel `x` of a row on. `start` is that row's first pixel in the output.
INLINE void integer_tile(const IntegerGemm *gemm, const Vector *row, int start, int x, int block, int mr, int nr) {
    const Vector *header = gemm->weights + block * gemm->weights_plane;
    const Vector *weights[MAX_NR];
    UNROLLED for (int b = 0; b < nr; b++) weights[b] = header + b * gemm->weights_plane + FIRST_PAIR;
    const Word *words = (const Word *)(row + (unsigned)x / 2);
    IntegerSums sums;
    OPAQUE(weights[0]);
    add_pair(sums, words, weights, 0, 1, mr, nr);
    for (int octet = 1;; octet++) {
        UNROLLED for (int pair = 1; pair < PAIRS; pair++) add_pair(sums, words, weights, pair, 0, mr, nr);
        if (octet == gemm->octets) break;
        words += octet % OCTETS_PER_BLOCK ? OCTET : (gemm->input_plane - 1) * LANES + OCTET;
        UNROLLED for (int b = 0; b < nr; b++) {
            weights[b] += PAIRS;
            OPAQUE(weights[b]);
        }
        add_pair(sums, words, weights, 0, 0, mr, nr);
    }
    Sums results;
    UNROLLED for (int b = 0; b < nr; b++) {
        const Vector *own = header + b * gemm->weights_plane;
        const Vector scale = own[WEIGHT_STEP] * row[gemm->input_width - 1];
        UNROLLED for (int p = 0; p < mr; p++) results[b][p] = multiply_add(as_floats(sums[b][p]), scale, own[BIAS]);
    }
    store_tile(results, &gemm->epilogue, start + x, block, mr, nr);
}

// Covers each row with tiles of `mr` pixels, and its end with narrower ones.
INLINE void integer_strip(const IntegerGemm *gemm, int block, int mr, int nr) {
    const int width = gemm->width;
    const Vector *row = gemm->input;
    for (int start = 0; start < gemm->rows * width; start += width, row += gemm->input_width) {
        int x = 0;
        for (; x + mr <= width; x += mr) integer_tile(gemm, row, start, x, block, mr, nr);
        for (; mr > 4 && x + 4 <= width; x += 4) integer_tile(gemm, row, start, x, block, 4, nr);
        for (; x + 2 <= width; x += 2) integer_tile(gemm, row, start, x, block, 2, nr);
        if (x < width) integer_tile(gemm, row, start, x, block, 1, nr);
    }
}

// With 16 registers a tile has eight sums. Twelve are no faster, and leave too few registers for the rest.
static void run_integer_gemm(const IntegerGemm *shared, int blocks) {
    const IntegerGemm gemm = *shared;
    const int mr = REGISTERS == 32 ? 8 : 4;
    for (int block = 0; block < blocks;) {
        const int left = blocks - block;
        if (left == 1) {
            integer_strip(&gemm, block, 2 * mr, 1);
            block += 1;
        } else if (REGISTERS == 32 && (left == 3 || left > 4)) {
            integer_strip(&gemm, block, mr, 3);
            block += 3;
        } else {
            integer_strip(&gemm, block, mr, 2);
            block += 2;
        }
    }
}

// Convolves the quantised map in input 0, and adds input 2, if there is one.
void pointwise_int16(const Memory *memory, const Step *step, int first, int last) {
    const Map *input = &step->inputs[0];
    const int octets = (input->channels + OCTET - 1) / OCTET;
    for (int y = first; y < last;) {
        const IntegerGemm gemm = {
            .input = row_of(memory, input, 0, y),
            .input_plane = input->plane,
            .input_width = input->width,
            .octets = octets,
            .weights = memory->weights + step->weights,
            .weights_plane = FIRST_PAIR + octets * PAIRS,
            .rows = adjoining_rows(step, y, last),
            .width = step->output.width,
            .epilogue = epilogue_of(memory, step, y),
        };
        run_integer_gemm(&gemm, blocks_of(&step->output));
        y += gemm.rows;
    }
}

#endif
