// One vector of 32-bit words, and the operations of 16-bit integer products that differ between instruction sets.
// A word holds a sum, or a pair of 16-bit values.
//
// `packed` rounds two vectors to 16 bits. Each 128 bits of its result hold four values of `a`, and then four of `b`.
// `larger_bits` compares bit patterns. Without their signs, floats keep their order, and NaN is larger than any.
// `products` multiplies two pairs and adds the results, and `add_products` adds that to a sum. The latter is assembly,
// so that the compiler neither reorders the products nor copies the sums.
#pragma once

#include "vector.h"

#if defined(HAS_INT16) && defined(__AVX512VNNI__)

typedef __m512i Words;
INLINE Words splat_word(int32_t word) { return _mm512_set1_epi32(word); }
INLINE Vector as_floats(Words sums) { return _mm512_cvtepi32_ps(sums); }
INLINE Words packed(Vector a, Vector b) { return _mm512_packs_epi32(_mm512_cvtps_epi32(a), _mm512_cvtps_epi32(b)); }
INLINE Words larger_bits(Words a, Words b) { return _mm512_max_epu32(a, b); }
INLINE uint32_t largest_bits(Words a) { return _mm512_reduce_max_epu32(a); }
INLINE Words products(Words pairs, Words weights) { return _mm512_madd_epi16(pairs, weights); }
INLINE Words add_products(Words sums, Words pairs, Words weights) {
#ifdef __AVX512BW__
    __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(pairs), "v"(weights));
    return sums;
#else  // Only the tests' stand-in for these instructions comes here.
    return _mm512_dpwssd_epi32(sums, pairs, weights);
#endif
}

#elif defined(HAS_INT16)

typedef __m256i Words;
INLINE Words splat_word(int32_t word) { return _mm256_set1_epi32(word); }
INLINE Vector as_floats(Words sums) { return _mm256_cvtepi32_ps(sums); }
INLINE Words packed(Vector a, Vector b) { return _mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b)); }
INLINE Words larger_bits(Words a, Words b) { return _mm256_max_epu32(a, b); }
INLINE uint32_t largest_bits(Words a) {
    __m128i four = _mm_max_epu32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1));
    four = _mm_max_epu32(four, _mm_shuffle_epi32(four, 0x4E));
    return (uint32_t)_mm_cvtsi128_si32(_mm_max_epu32(four, _mm_shuffle_epi32(four, 0xB1)));
}
INLINE Words products(Words pairs, Words weights) { return _mm256_madd_epi16(pairs, weights); }

#ifdef __AVXVNNI__
INLINE Words add_products(Words sums, Words pairs, Words weights) {
    __asm__ volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(pairs), "x"(weights));
    return sums;
}
#else
INLINE Words add_products(Words sums, Words pairs, Words weights) {
    Words spare;
    __asm__ volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sums), "=&x"(spare) : "x"(pairs), "x"(weights));
    return sums;
}
#endif

#endif
