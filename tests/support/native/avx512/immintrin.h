// A stand-in for the AVX-512 instructions that the kernels use, so that any x86 machine can test 16 lanes.
#pragma once

#include <pmmintrin.h>

typedef float __m512 __attribute__((vector_size(64), may_alias));
#define _CMP_ORD_Q 7
#define EACH_LANE(value) __m512 r; for (int i = 0; i < 16; i++) r[i] = (value); return r

static __m512 _mm512_set1_ps(float x) { EACH_LANE(x); }
static __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) { return a * b + c; }
static __m512 _mm512_max_ps(__m512 a, __m512 b) { EACH_LANE(a[i] > b[i] ? a[i] : b[i]); }
static __m512 _mm512_min_ps(__m512 a, __m512 b) { EACH_LANE(a[i] < b[i] ? a[i] : b[i]); }
static __m512 _mm512_mask_max_ps(__m512 kept, int mask, __m512 a, __m512 b) {
    EACH_LANE(mask >> i & 1 ? (a[i] > b[i] ? a[i] : b[i]) : kept[i]);
}
static int _mm512_cmp_ps_mask(__m512 a, __m512 b, int ordered) {
    int mask = 0;
    for (int i = 0; i < 16; i++) mask |= (a[i] == a[i] && b[i] == b[i]) << i;
    return mask;
}
