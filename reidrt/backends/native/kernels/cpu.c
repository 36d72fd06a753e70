// What the processor and its operating system support. This runs before that is known, so it uses no vectors.

#include "step.h"

#ifdef __aarch64__
EXPORTED int reidrt_cpu_features(void) { return 0; }
#else
#define BASELINE __attribute__((target("no-avx")))

// As build.py's `cpu_features`. No kernel uses AMX: `reidrt bench` points to a runtime that does.
enum { HAS_AVX2_AND_FMA = 1, HAS_AVX512 = 2, HAS_AVX_VNNI = 4, HAS_AVX512_VNNI = 8, HAS_AMX_BF16 = 16 };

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
    const Registers extended = cpuid(7, 0);
    const uint32_t saved = saved_registers();
    if ((saved & 0x06) != 0x06 || !(extended.ebx >> 5 & 1)) return 0;
    int features = HAS_AVX2_AND_FMA;
    if (extended.eax >= 1 && (cpuid(7, 1).eax >> 4 & 1)) features |= HAS_AVX_VNNI;
    if ((saved & 0xE0) == 0xE0 && (extended.ebx >> 16 & 1)) {
        features |= HAS_AVX512;
        const uint32_t has_byte_and_word = extended.ebx >> 30 & 1;
        if (has_byte_and_word && (extended.ecx >> 11 & 1)) features |= HAS_AVX512_VNNI;
    }
    if ((saved >> 17 & 3) == 3 && (extended.edx >> 22 & 1)) features |= HAS_AMX_BF16;
    return features;
}
#endif
