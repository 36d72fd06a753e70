// Running a plan on one crop, alone or together with other threads.

#include "step.h"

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
#else
static const uint64_t OUR_FLOAT_MODE = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;
static uint64_t exchange_float_mode(uint64_t mode) {
    const uint64_t old = _mm_getcsr();
    _mm_setcsr((unsigned)mode);
    return old;
}
static void pause_briefly(void) { _mm_pause(); }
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
    int32_t stages;
    int32_t parts;
} Program;

enum { FREE, TAKEN, DONE };
enum { SPINS_BEFORE_YIELDING = 2000 };

static void run_if_free(const Program *program, int32_t *states, int task) {
    int32_t expected = FREE;
    if (!__atomic_compare_exchange_n(&states[task], &expected, TAKEN, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return;
    for (int index = program->task_starts[task]; index < program->task_starts[task + 1]; index++) {
        const Call *call = &program->calls[index];
        const Step *step = &program->steps[call->step];
        FUNCTIONS[step->kernel](&program->memory, step, call->first_row, call->last_row);
    }
    __atomic_store_n(&states[task], DONE, __ATOMIC_RELEASE);
}

static void wait_for(const int32_t *state) {
    for (int spins = 0; __atomic_load_n(state, __ATOMIC_ACQUIRE) != DONE;) {
        if (spins < SPINS_BEFORE_YIELDING) {
            spins++;
            pause_briefly();
        } else {
            yield_core();
        }
    }
}

// Works on a crop until it is done. `states` has a zero for each task, and is shared by all who work on this crop.
// A thread takes its own part of each stage first, whose rows are in its cache, and then any that is still free.
// So one thread alone completes the crop, and one that comes late holds nobody up.
EXPORTED void reidrt_run(const Program *program, int32_t *states, int own_part) {
    const uint64_t hosts_mode = exchange_float_mode(OUR_FLOAT_MODE);
    const int parts = program->parts;
    for (int task = 0; task < program->stages * parts; task += parts) {
        for (int part = 0; part < parts; part++) run_if_free(program, states, task + (own_part + part) % parts);
        for (int part = 0; part < parts; part++) wait_for(&states[task + part]);
    }
    exchange_float_mode(hosts_mode);
}

EXPORTED const char *reidrt_kernel_names(void) { return KERNELS(QUOTED); }

EXPORTED int reidrt_step_bytes(void) { return sizeof(Step); }

// Does `count` multiply-adds and nothing else, for benchmarks to find the processor's limit.
EXPORTED float reidrt_multiply_adds(int64_t count, float factor) {
    enum { CHAINS = 12 };
    Vector sums[CHAINS];
    UNROLLED for (int i = 0; i < CHAINS; i++) sums[i] = splat((float)i);
    for (; count > 0; count -= (int64_t)CHAINS * LANES) {
        UNROLLED for (int i = 0; i < CHAINS; i++) sums[i] = multiply_add(sums[i], splat(factor), splat(factor));
    }
    UNROLLED for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
    return sums[0][0];
}
