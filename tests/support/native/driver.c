// Runs one plan without Python, for the sanitisers and for emulators. Each buffer is an allocation of its exact size.
// Standard input holds the number of parts, the crop's height and width, the frame's width, and then nine buffers, each
// after its size. The one box is shared as threads would share it. The arena goes to standard output, and then the crop.

#include <stdio.h>
#include <stdlib.h>

#include "run.c"

static int64_t read_number(void) {
    int64_t number;
    if (fread(&number, sizeof number, 1, stdin) != 1) exit(2);
    return number;
}

int main(void) {
    const int32_t parts = (int32_t)read_number();
    const int32_t height = (int32_t)read_number();
    const int32_t width = (int32_t)read_number();
    const ptrdiff_t pitch = read_number() * COLORS;
    enum { ARENA, WEIGHTS, FRAME, SCALING, STEPS, CALLS, TASKS, FEATURES, CORNERS, BUFFERS };
    void *buffers[BUFFERS];
    size_t sizes[BUFFERS];
    for (int i = 0; i < BUFFERS; i++) {
        sizes[i] = (size_t)read_number();
        if (posix_memalign(&buffers[i], 64, sizes[i]) || fread(buffers[i], 1, sizes[i], stdin) != sizes[i]) exit(2);
    }
    const int32_t tasks = (int32_t)(sizes[TASKS] / sizeof(int32_t)) - 1;
    const int32_t features = (int32_t)(sizes[FEATURES] / sizeof(int64_t));
    const size_t crop_bytes = (size_t)height * width * COLORS;
    uint8_t *crop = malloc(crop_bytes);
    float *results = malloc(features * sizeof(float));
    int32_t *state = calloc((size_t)tasks + SHARED_TASKS, sizeof(int32_t));
    const Memory memory = {buffers[ARENA], buffers[WEIGHTS], crop, buffers[SCALING]};
    const Program program = {memory, buffers[STEPS], buffers[CALLS], buffers[TASKS], buffers[FEATURES], crop,
                             tasks / parts, parts};
    const Program programs[] = {program, program};
    const Team team = {programs, buffers[CORNERS], results, 1, height, width, features};
    reidrt_run(&team, state, buffers[FRAME], pitch, 0, 1, parts == 1, 0);
    fwrite(buffers[ARENA], 1, sizes[ARENA], stdout);
    fwrite(crop, 1, crop_bytes, stdout);
    free(crop);
    free(results);
    free(state);
    for (int i = 0; i < BUFFERS; i++) free(buffers[i]);
    return 0;
}
