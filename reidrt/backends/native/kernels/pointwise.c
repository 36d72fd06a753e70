// The 1x1 convolution, which on a map of one pixel is a fully connected layer.

#include "gemm.h"

// Convolves the channels of inputs 0 and 1, and adds input 2. Only the first is needed.
void pointwise(const Memory *memory, const Step *step, int first, int last) {
    const Map *inputs = step->inputs;
    const Map *output = &step->output;
    for (int y = first; y < last;) {
        const int rows = adjoining_rows(step, y, last);
        const Gemm gemm = {
            .sources = {{row_of(memory, &inputs[0], 0, y), inputs[0].plane, inputs[0].channels},
                        {row_of(memory, &inputs[1], 0, y), inputs[1].plane, inputs[1].channels}},
            .weights = memory->weights + step->weights,
            .weights_plane = 1 + inputs[0].channels + inputs[1].channels,
            .epilogue = epilogue_of(memory, step, y),
        };
        run_gemm(&gemm, rows * output->width, blocks_of(output), LANES);
        y += rows;
    }
}
