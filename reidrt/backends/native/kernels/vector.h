// One vector of floats, and the few operations on it that differ between instruction sets.
// The compiler's own +, - and * work on it too, also with a float on one side.
#pragma once

#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

// A loop that the compiler unrolls whole, so that the arrays which it indexes live in registers, and one that it
// leaves.
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#define ROLLED _Pragma("clang loop unroll(disable)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#define ROLLED _Pragma("GCC unroll 1")
#endif

// Hides where a pointer points. GCC would keep values from one turn of a loop for the next, on the stack.
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))

// Keeps a loaded value in a register. GCC would load it again for each use, which is slower with 512-bit vectors.
#if defined(__AVX512F__) && defined(__AVX2__)  // The tests' stand-in for AVX-512 has no such registers, nor AVX2.
#define IN_REGISTER(value) __asm__("" : "+v"(value))
#else
#define IN_REGISTER(value)
#endif

// Has a value computed before any later load. Clang would load ahead, and with 16 registers spill a sum to do so.
#if defined(__clang__) && defined(__AVX2__) && !defined(__AVX512F__)
#define IN_ORDER(value) __asm__ volatile("" : "+x"(value) : : "memory")
#else
#define IN_ORDER(value)
#endif

// No operation here may turn NaN into a number. x86's own minimum and maximum return their second operand if either
// is NaN, which is why the order of operands matters below.

#if defined(__AVX512F__)

#include <immintrin.h>
typedef __m512 Vector;
enum { LANES = 16, REGISTERS = 32 };
INLINE Vector splat(float value) { return _mm512_set1_ps(value); }
INLINE Vector multiply_add(Vector a, Vector b, Vector sum) { return _mm512_fmadd_ps(a, b, sum); }
INLINE Vector at_least(Vector x, float low) { return _mm512_max_ps(splat(low), x); }
INLINE Vector at_most(Vector x, float high) { return _mm512_min_ps(splat(high), x); }
INLINE Vector larger(Vector a, Vector b) { return _mm512_mask_max_ps(a, _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, b); }

#elif defined(__AVX2__)

#include <immintrin.h>
typedef __m256 Vector;
enum { LANES = 8, REGISTERS = 16 };
INLINE Vector splat(float value) { return _mm256_set1_ps(value); }
INLINE Vector multiply_add(Vector a, Vector b, Vector sum) { return _mm256_fmadd_ps(a, b, sum); }
INLINE Vector at_least(Vector x, float low) { return _mm256_max_ps(splat(low), x); }
INLINE Vector at_most(Vector x, float high) { return _mm256_min_ps(splat(high), x); }
INLINE Vector larger(Vector a, Vector b) {
    return _mm256_or_ps(_mm256_max_ps(a, b), _mm256_cmp_ps(a, a, _CMP_UNORD_Q));
}

#elif defined(__aarch64__)

#include <arm_neon.h>
typedef float32x4_t Vector;
enum { LANES = 4, REGISTERS = 32 };
INLINE Vector splat(float value) { return vdupq_n_f32(value); }
INLINE Vector multiply_add(Vector a, Vector b, Vector sum) { return vfmaq_f32(sum, a, b); }
INLINE Vector at_least(Vector x, float low) { return vmaxq_f32(splat(low), x); }
INLINE Vector at_most(Vector x, float high) { return vminq_f32(splat(high), x); }
INLINE Vector larger(Vector a, Vector b) { return vmaxq_f32(a, b); }

#else
#error "The kernels need AVX-512, AVX2 with FMA, or NEON."
#endif

// Where 16-bit integer products are faster than FP32's. int16.h has their operations.
#if defined(__AVX512VNNI__) || (defined(__AVX2__) && !defined(__AVX512F__))
#define HAS_INT16
#endif
