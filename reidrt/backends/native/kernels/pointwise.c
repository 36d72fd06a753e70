// The 1x1 convolution, which on a map of one pixel is a fully connected layer.

#include "product.h"

// Cuts a count of rows from y on down to those that lie one after another in a map's memory.
INLINE int unbroken_rows(const Map *map, int y, int rows) {
    return map->row_mask < 0 ? rows : smaller(rows, map->row_mask + 1 - (y & map->row_mask));
}

// Convolves the channels of inputs 0 and 1, and adds input 2. Only the first is needed.
void pointwise(const Memory *memory, const Step *step, int first, int last) {
    const Map *inputs = step->inputs;
    const Map *output = &step->output;
    for (int y = first; y < last;) {
        int rows = unbroken_rows(output, y, last - y);
        for (int input = 0; input < 3; input++) rows = unbroken_rows(&inputs[input], y, rows);
        const Product product = {
            .sources = {{row_of(memory, &inputs[0], 0, y), inputs[0].plane, inputs[0].channels},
                        {row_of(memory, &inputs[1], 0, y), inputs[1].plane, inputs[1].channels}},
            .weights = memory->weights + step->weights,
            .weights_plane = 1 + inputs[0].channels + inputs[1].channels,
            .shortcut = {row_of(memory, &inputs[2], 0, y), inputs[2].plane, inputs[2].channels},
            .output = row_of(memory, output, 0, y),
            .output_plane = output->plane,
            .activation = step->activation,
        };
        multiply(&product, rows * output->width, blocks_of(output), LANES);
        y += rows;
    }
}
