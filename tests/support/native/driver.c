// Runs one plan without Python, for the sanitisers and for emulators. Each buffer is an allocation of its exact size.
// Standard input holds the number of parts and seven buffers, each after its size. The arena goes to standard output.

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
    void *buffers[7];
    size_t sizes[7];
    for (int i = 0; i < 7; i++) {
        sizes[i] = (size_t)read_number();
        if (posix_memalign(&buffers[i], 64, sizes[i]) || fread(buffers[i], 1, sizes[i], stdin) != sizes[i]) exit(2);
    }
    const int32_t tasks = (int32_t)(sizes[6] / sizeof(int32_t)) - 1;
    const Memory memory = {buffers[0], buffers[1], buffers[2], buffers[3]};
    const Program program = {memory, buffers[4], buffers[5], buffers[6], tasks / parts, parts};
    int32_t *states = calloc((size_t)tasks + 1, sizeof(int32_t));
    reidrt_run(&program, states, parts - 1);
    fwrite(buffers[0], 1, sizes[0], stdout);
    free(states);
    for (int i = 0; i < 7; i++) free(buffers[i]);
    return 0;
}
