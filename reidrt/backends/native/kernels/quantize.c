// From FP32 maps to the 16-bit integers that `pointwise_int16` reads.
//
// A quantised map has one vector per two pixels, as `packed` arranges them. After each row of its first block comes
// the value of that row's step. The step depends on that row alone, so results do not depend on bands or threads.

#include <string.h>

#include "int16.h"
#include "step.h"

#ifdef HAS_INT16

enum { INPUT_LIMIT = 16383 };  // packing.py scales the weights so that no input within this can overflow a sum.

INLINE Words magnitude(Vector x) { return (Words)x & splat_word(INT32_MAX); }

// Raises each lane's peak to the largest magnitude in one row of a map.
INLINE Words with_row(Words peak, const Memory *memory, const Map *map, int y) {
    const Vector *row = row_of(memory, map, 0, y);
    for (int left = map->channels; left > 0; left -= LANES, row += map->plane) {
        int x = 0;
        ROLLED for (; x + 8 <= map->width; x += 8) {
            Words pairs[4];
            UNROLLED for (int i = 0; i < 4; i++) {
                pairs[i] = larger_bits(magnitude(row[x + i]), magnitude(row[x + i + 4]));
            }
            peak = larger_bits(peak, larger_bits(larger_bits(pairs[0], pairs[1]), larger_bits(pairs[2], pairs[3])));
        }
        ROLLED for (; x < map->width; x++) peak = larger_bits(peak, magnitude(row[x]));
    }
    return peak;
}

// Returns the value of one integer step in a row. NaN and infinity give NaN, which then reaches every result.
INLINE float step_of_row(const Memory *memory, const Map sources[2], int y) {
    const uint32_t bits =
        largest_bits(with_row(with_row(splat_word(0), memory, &sources[0], y), memory, &sources[1], y));
    float peak;
    memcpy(&peak, &bits, sizeof peak);
    const float smallest = 1e-30F;  // Its step still has a reciprocal.
    return (peak + smallest) * (1.0F / INPUT_LIMIT) + peak * 0;
}

// Packs one row of a map into `pairs`, and returns that row of the block after its last.
INLINE Vector *pack_row(const Memory *memory, const Map *map, int y, float gain, Vector *pairs, ptrdiff_t plane) {
    const Vector *row = row_of(memory, map, 0, y);
    for (int left = map->channels; left > 0; left -= LANES, row += map->plane, pairs += plane) {
        ptrdiff_t i = 0;
        ROLLED for (; 2 * i + 8 <= map->width; i += 4) {
            UNROLLED for (int j = 0; j < 4; j++) {
                pairs[i + j] = (Vector)packed(row[2 * (i + j)] * gain, row[2 * (i + j) + 1] * gain);
            }
        }
        ROLLED for (; 2 * i < map->width; i++) {
            pairs[i] = (Vector)packed(row[2 * i] * gain, row[2 * i + (2 * i + 1 < map->width)] * gain);
        }
    }
    return pairs;
}

// Quantises the channels of inputs 0 and 1, row by row. Only the first is needed.
void quantize(const Memory *memory, const Step *step, int first, int last) {
    const Map sources[2] = {step->inputs[0], step->inputs[1]};
    const Map output = step->output;
    const Memory at = *memory;
    float next_step = step_of_row(&at, sources, first);
    for (int y = first; y < last; y++) {
        Vector *pairs = row_of(&at, &output, 0, y);
        pairs[output.width - 1] = splat(next_step);
        const float gain = 1 / next_step;
        if (y + 1 < last) next_step = step_of_row(&at, sources, y + 1);  // A row ahead, to hide its latency.
        pairs = pack_row(&at, &sources[0], y, gain, pairs, output.plane);
        if (sources[1].channels) pack_row(&at, &sources[1], y, gain, pairs, output.plane);
    }
}

#endif
