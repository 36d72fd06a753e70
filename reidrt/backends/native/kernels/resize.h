// Bilinear resizing that gives the very bytes of OpenCV's INTER_LINEAR: weights of 11 bits, across and then down.
#pragma once

#include <math.h>

#include "step.h"

enum { STRIP = 256, ONE = 2048 };  // The output columns at a time, and a weight of 1.
enum { ROWS_AHEAD = 8 };  // A box's rows are short and far apart, so the processor does not fetch them by itself.

// Pixels of three bytes, in rows that start `pitch` bytes apart.
typedef struct {
    const uint8_t *bytes;
    ptrdiff_t pitch;
    int height;
    int width;
} Image;

// The two neighbours from which a place in the output is mixed. The first may lie before the image, or be its last.
typedef struct {
    int32_t first;
    int16_t weights[2];
} Tap;

INLINE Tap tap_of(int place, int from, int to) {
    const float position = (float)((place + 0.5) * (1 / ((double)to / from)) - 0.5);
    const float first = floorf(position);
    const float share = position - first;
    return (Tap){(int32_t)first, {(int16_t)rintf((1 - share) * ONE), (int16_t)rintf(share * ONE)}};
}

// Stretches a row of `width` pixels by `count` taps. The first `roomy` have eight bytes to read.
INLINE void stretch(const uint8_t *row, int width, const Tap *taps, int count, int roomy, int swaps, int16_t *out) {
    int x = 0;
#ifdef __AVX2__
    const __m128i pairs = swaps ? _mm_setr_epi8(2, -1, 5, -1, 1, -1, 4, -1, 0, -1, 3, -1, -1, -1, -1, -1)
                                : _mm_setr_epi8(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1);
    for (; x < roomy; x++, out += COLORS) {
        const __m128i values = _mm_shuffle_epi8(_mm_loadu_si64(row + (ptrdiff_t)taps[x].first * COLORS), pairs);
        const __m128i weights = _mm_shuffle_epi32(_mm_loadu_si64(&taps[x]), 0x55);
        const __m128i sums = _mm_srai_epi32(_mm_madd_epi16(values, weights), 4);
        _mm_storeu_si64(out, _mm_packs_epi32(sums, sums));
    }
#else
    (void)roomy;
#endif
    for (; x < count; x++, out += COLORS) {
        const uint8_t *left = row + (ptrdiff_t)taps[x].first * COLORS;
        const uint8_t *right = taps[x].first + 1 < width ? left + COLORS : left;
        UNROLLED for (int c = 0; c < COLORS; c++) {
            out[swaps ? 2 - c : c] = (int16_t)((left[c] * taps[x].weights[0] + right[c] * taps[x].weights[1]) >> 4);
        }
    }
}

// Fills `output`, which has `height` rows of `width` pixels. `swaps` turns the order of the colours round.
static void resize(Image image, int swaps, uint8_t *output, int height, int width) {
    for (int start = 0; start < width; start += STRIP) {
        const int count = smaller(STRIP, width - start);
        Tap taps[STRIP];
        int roomy = 0;
        for (int x = 0; x < count; x++) {
            const Tap tap = tap_of(start + x, image.width, width);
            const int inside = clamped(tap.first, 0, image.width - 1);
            taps[x] = tap.first < 0 || inside == image.width - 1 ? (Tap){inside, {ONE, 0}} : tap;
            roomy += inside + 3 <= image.width;
        }
        int16_t rows[2][STRIP * COLORS + 1] = {0};  // The latest even row and the latest odd one, stretched.
        int held[2] = {-1, -1};
        for (int y = 0; y < height; y++) {
            const Tap tap = tap_of(y, image.height, height);
            const int16_t *pair[2];
            for (int i = 0; i < 2; i++) {
                const int row = clamped(tap.first + i, 0, image.height - 1);
                if (held[row % 2] != row) {
                    const uint8_t *ahead = image.bytes + smaller(row + ROWS_AHEAD, image.height - 1) * image.pitch;
                    for (int x = taps[0].first; x < taps[count - 1].first + 16; x += 16) {
                        __builtin_prefetch(ahead + (ptrdiff_t)smaller(x, image.width - 1) * COLORS);
                    }
                    stretch(image.bytes + row * image.pitch, image.width, taps, count, roomy, swaps, rows[row % 2]);
                }
                held[row % 2] = row;
                pair[i] = rows[row % 2];
            }
            uint8_t *restrict bytes = output + ((ptrdiff_t)y * width + start) * COLORS;
            for (int i = 0; i < count * COLORS; i++) {
                const int16_t above = (int16_t)(pair[0][i] * tap.weights[0] >> 16);
                const int16_t below = (int16_t)(pair[1][i] * tap.weights[1] >> 16);
                bytes[i] = (uint8_t)((uint16_t)(above + below + 2) >> 2);
            }
        }
    }
}
