// A stand-in for the AVX-512 instructions that the kernels use, so that any x86 machine can test 16 lanes.
#pragma once

#include <pmmintrin.h>
#include <stdint.h>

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

typedef long long __m512i __attribute__((vector_size(64), may_alias));
typedef uint32_t Unsigned __attribute__((vector_size(64)));
typedef int32_t Signed __attribute__((vector_size(64)));
#define EACH_WORD(value) Unsigned r; for (int i = 0; i < 16; i++) r[i] = (uint32_t)(value); return (__m512i)r

static __m512i _mm512_set1_epi32(int32_t x) { EACH_WORD(x); }
static __m512 _mm512_cvtepi32_ps(__m512i a) { EACH_LANE((float)((Signed)a)[i]); }
static __m512i _mm512_cvtps_epi32(__m512 a) { EACH_WORD(_mm_cvtss_si32(_mm_set_ss(a[i]))); }
static __m512i _mm512_max_epu32(__m512i a, __m512i b) {
    EACH_WORD(((Unsigned)a)[i] > ((Unsigned)b)[i] ? ((Unsigned)a)[i] : ((Unsigned)b)[i]);
}
static uint32_t _mm512_reduce_max_epu32(__m512i a) {
    uint32_t largest = 0;
    for (int i = 0; i < 16; i++) largest = ((Unsigned)a)[i] > largest ? ((Unsigned)a)[i] : largest;
    return largest;
}
static __m512i _mm512_packs_epi32(__m512i a, __m512i b) {
    __m512i r;
    for (int i = 0; i < 4; i++) ((__m128i *)&r)[i] = _mm_packs_epi32(((__m128i *)&a)[i], ((__m128i *)&b)[i]);
    return r;
}
static __m512i _mm512_madd_epi16(__m512i a, __m512i b) {
    __m512i r;
    for (int i = 0; i < 4; i++) ((__m128i *)&r)[i] = _mm_madd_epi16(((__m128i *)&a)[i], ((__m128i *)&b)[i]);
    return r;
}
static __m512i _mm512_dpwssd_epi32(__m512i sums, __m512i a, __m512i b) {
    return (__m512i)((Unsigned)sums + (Unsigned)_mm512_madd_epi16(a, b));
}
