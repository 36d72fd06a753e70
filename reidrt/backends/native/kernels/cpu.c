// What the processor and its operating system support. This runs before that is known, so it uses no vectors.

#include "step.h"

#ifdef __aarch64__
EXPORTED int reidrt_cpu_features(void) { return 0; }
#else
#define BASELINE __attribute__((target("no-avx")))

// As build.py's `cpu_features`.
enum { HAS_AVX2_AND_FMA = 1, HAS_AVX512 = 2 };

typedef struct {
    uint32_t eax, ebx, ecx, edx;
} Registers;

BASELINE static Registers cpuid(uint32_t leaf, uint32_t subleaf) {
    Registers r;
    __asm__ volatile("cpuid" : "=a"(r.eax), "=b"(r.ebx), "=c"(r.ecx), "=d"(r.edx) : "a"(leaf), "c"(subleaf));
    return r;
}

// Returns a bit for each kind of register that the operating system saves between threads.
BASELINE static uint32_t saved_registers(void) {
    uint32_t low;
    uint32_t high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

BASELINE EXPORTED int reidrt_cpu_features(void) {
    const uint32_t fma_xsave_and_avx = 1U << 12 | 1U << 27 | 1U << 28;
    if (cpuid(0, 0).eax < 7 || (cpuid(1, 0).ecx & fma_xsave_and_avx) != fma_xsave_and_avx) return 0;
    const uint32_t extended = cpuid(7, 0).ebx;
    const uint32_t saved = saved_registers();
    if ((saved & 0x06) != 0x06 || !(extended >> 5 & 1)) return 0;
    const int has_avx512 = (saved & 0xE0) == 0xE0 && (extended >> 16 & 1);
    return HAS_AVX2_AND_FMA | (has_avx512 ? HAS_AVX512 : 0);
}
#endif
