#include "step.h"

// Does `count` multiply-adds and nothing else, to find the processor's limit.
EXPORTED float multiply_adds(int64_t count, float factor) {
    enum { CHAINS = 12 };
    Vector sums[CHAINS];
    UNROLLED for (int i = 0; i < CHAINS; i++) sums[i] = splat((float)i);
    for (; count > 0; count -= (int64_t)CHAINS * LANES) {
        UNROLLED for (int i = 0; i < CHAINS; i++) sums[i] = multiply_add(sums[i], splat(factor), splat(factor));
    }
    UNROLLED for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
    return sums[0][0];
}
