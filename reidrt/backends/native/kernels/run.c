// Running a plan on the boxes of a frame, with a team of threads.

#include "resize.h"

#ifdef _WIN32
#include <windows.h>
static void yield_core(void) { SwitchToThread(); }
#else
#include <sched.h>
static void yield_core(void) { sched_yield(); }
#endif

// Denormal numbers are flushed to zero while a plan runs, since many processors take far longer over them.
#ifdef __aarch64__
static const uint64_t OUR_FLOAT_MODE = 1 << 24;
static uint64_t exchange_float_mode(uint64_t mode) {
    uint64_t old;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(old) : "r"(mode) : "memory");
    return old;
}
static void pause_briefly(void) { __asm__ volatile("yield"); }
static uint64_t ticks(void) {
    uint64_t count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
}
#else
static const uint64_t OUR_FLOAT_MODE = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;
static uint64_t exchange_float_mode(uint64_t mode) {
    const uint64_t old = _mm_getcsr();
    _mm_setcsr((unsigned)mode);
    return old;
}
static void pause_briefly(void) { _mm_pause(); }
static uint64_t ticks(void) { return __builtin_ia32_rdtsc(); }
#endif

#define LISTED(name) name,
#define QUOTED(name) #name " "
static Kernel *const FUNCTIONS[] = {KERNELS(LISTED)};

typedef struct {
    int32_t step;
    int32_t first_row;
    int32_t last_row;
} Call;

// Stages run one after another. Each has `parts` tasks that may run side by side, and a task is a run of calls.
typedef struct {
    Memory memory;
    const Step *steps;
    const Call *calls;
    const int32_t *task_starts;  // Each task's first call, and then the end of the last task.
    const int64_t *features;     // The floats of the arena that make up the result.
    uint8_t *crop;               // Where a box is resized to.
    int32_t stages;
    int32_t parts;
} Program;

// What a runner keeps from one frame to the next.
typedef struct {
    const Program *programs;  // One for each thread alone, and then the one for a crop that threads share.
    const int64_t *corners;   // Each box's left, top, right and bottom, which lie in the frame.
    float *results;           // A row for each box.
    int32_t threads;
    int32_t height;
    int32_t width;
    int32_t features;
} Team;

// Places in a job's state, which starts as zeros.
enum { BOXES_TAKEN, BOXES_DONE, SHARED_CROP, SHARED_TASKS };

enum { FREE, TAKEN, DONE };
enum { SPINS_BEFORE_YIELDING = 2000 };

static void run_task(const Program *program, const Memory *memory, int task) {
    for (int index = program->task_starts[task]; index < program->task_starts[task + 1]; index++) {
        const Call *call = &program->calls[index];
        const Step *step = &program->steps[call->step];
        FUNCTIONS[step->kernel](memory, step, call->first_row, call->last_row);
    }
}

static int take(int32_t *state) {
    int32_t expected = FREE;
    return __atomic_compare_exchange_n(state, &expected, TAKEN, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static void wait_for(const int32_t *state, int32_t value) {
    for (int spins = 0; __atomic_load_n(state, __ATOMIC_ACQUIRE) != value;) {
        if (spins < SPINS_BEFORE_YIELDING) {
            spins++;
            pause_briefly();
        } else {
            yield_core();
        }
    }
}

// Works on a crop until it is done. A thread takes its own part of each stage first, whose rows are in its cache, and
// then any that is still free. So one thread alone completes the crop, and one that comes late holds nobody up.
static void share(const Program *program, const Memory *memory, int32_t *states, int own_part) {
    const int parts = program->parts;
    for (int first = 0; first < program->stages * parts; first += parts) {
        for (int part = 0; part < parts; part++) {
            const int task = first + (own_part + part) % parts;
            if (!take(&states[task])) continue;
            run_task(program, memory, task);
            __atomic_store_n(&states[task], DONE, __ATOMIC_RELEASE);
        }
        for (int part = 0; part < parts; part++) wait_for(&states[first + part], DONE);
    }
}

static void store_result(const Team *team, const Program *program, int box) {
    float *row = team->results + (ptrdiff_t)box * team->features;
    for (int i = 0; i < team->features; i++) row[i] = ((const float *)program->memory.arena)[program->features[i]];
}

static void cut(const Team *team, Image frame, int swaps, int box, uint8_t *crop) {
    const int64_t *corners = team->corners + (ptrdiff_t)4 * box;
    frame.bytes += corners[1] * frame.pitch + corners[0] * COLORS;
    frame.width = (int)(corners[2] - corners[0]);
    frame.height = (int)(corners[3] - corners[1]);
    resize(frame, swaps, crop, team->height, team->width);
}

// Works on `count` boxes. Each thread takes whole ones from the first `alone`, and the one that may be left is shared.
// Thread 0 returns when all are done, with the share of its time that went into resizing.
// Without a `pitch`, `bytes` are crops that need no resizing, one after the other.
EXPORTED double reidrt_run(const Team *team, int32_t *state, const uint8_t *bytes, ptrdiff_t pitch, int swaps,
                           int count, int alone, int thread) {
    const uint64_t hosts_mode = exchange_float_mode(OUR_FLOAT_MODE);
    const uint64_t start = ticks();
    const ptrdiff_t crop_bytes = (ptrdiff_t)team->height * team->width * COLORS;
    uint64_t resizing = 0;
    for (int box; (box = __atomic_fetch_add(&state[BOXES_TAKEN], 1, __ATOMIC_RELAXED)) < alone;) {
        const Program *own = &team->programs[thread];
        Memory memory = own->memory;
        memory.pixels = pitch ? own->crop : bytes + box * crop_bytes;
        resizing -= ticks();
        if (pitch) cut(team, (Image){bytes, pitch, 0, 0}, swaps, box, own->crop);
        resizing += ticks();
        for (int task = 0; task < own->stages; task++) run_task(own, &memory, task);
        store_result(team, own, box);
        __atomic_fetch_add(&state[BOXES_DONE], 1, __ATOMIC_RELEASE);
    }
    const Program *shared = &team->programs[team->threads];
    if (alone < count && thread < shared->parts) {
        Memory memory = shared->memory;
        memory.pixels = pitch ? shared->crop : bytes + alone * crop_bytes;
        resizing -= ticks();
        if (take(&state[SHARED_CROP])) {
            if (pitch) cut(team, (Image){bytes, pitch, 0, 0}, swaps, alone, shared->crop);
            __atomic_store_n(&state[SHARED_CROP], DONE, __ATOMIC_RELEASE);
        }
        wait_for(&state[SHARED_CROP], DONE);
        resizing += ticks();
        share(shared, &memory, state + SHARED_TASKS, thread);
        if (thread == 0) store_result(team, shared, alone);
    }
    if (thread == 0) wait_for(&state[BOXES_DONE], alone);
    exchange_float_mode(hosts_mode);
    return (double)resizing / (double)(ticks() - start + 1);
}

EXPORTED const char *reidrt_kernel_names(void) { return KERNELS(QUOTED); }

EXPORTED int reidrt_step_bytes(void) { return sizeof(Step); }
