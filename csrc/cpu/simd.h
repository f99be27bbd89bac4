// The one vector type of the CPU kernels. Its width follows the compiler's target flags: AVX-512,
// AVX2, or 16 bytes for SSE2 and NEON. Each target is its own extension module, so no inline
// function compiled for a wider target can leak into a narrower one.
#pragma once

#include <utility>

#include "core/scalar.h"

#if defined(__AVX512F__)
#define POINTOPS_VECTOR_BYTES 64
#define POINTOPS_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define POINTOPS_VECTOR_BYTES 32
#define POINTOPS_X86(name) _mm256_##name
#elif defined(__SSE2__)
#define POINTOPS_VECTOR_BYTES 16
#define POINTOPS_X86(name) _mm_##name
#else
#define POINTOPS_VECTOR_BYTES 16
#endif

#ifdef POINTOPS_X86
#include <immintrin.h>
#endif

namespace pointops {

constexpr int kVectorBytes = POINTOPS_VECTOR_BYTES;

template <class T, int Bytes>
struct RawVector {
  typedef T Type __attribute__((vector_size(Bytes)));
};

template <class T>
struct Vec;

// Signed integers as wide as T. Comparisons give these, with all bits of a lane set for true.
template <class T>
using IntVec = Vec<std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>;

template <class T>
struct Vec {
  static constexpr int kLanes = kVectorBytes / sizeof(T);
  using Raw = typename RawVector<T, kVectorBytes>::Type;
  Raw raw;

  Vec() = default;
  POINTOPS_INLINE Vec(Raw lanes) : raw(lanes) {}
  POINTOPS_INLINE explicit Vec(T value) : raw(value - Raw{}) {}

  POINTOPS_INLINE static Vec load(const T* address) {
    Vec result;
    memcpy(&result.raw, address, kVectorBytes);
    return result;
  }
  POINTOPS_INLINE void store(T* address) const { memcpy(address, &raw, kVectorBytes); }
  POINTOPS_INLINE T operator[](int lane) const { return raw[lane]; }

  POINTOPS_INLINE Vec operator-() const { return -raw; }
  POINTOPS_INLINE Vec operator+(Vec b) const { return raw + b.raw; }
  POINTOPS_INLINE Vec operator-(Vec b) const { return raw - b.raw; }
  POINTOPS_INLINE Vec operator*(Vec b) const { return raw * b.raw; }
  POINTOPS_INLINE Vec operator/(Vec b) const { return raw / b.raw; }
  POINTOPS_INLINE Vec operator&(Vec b) const { return raw & b.raw; }
  POINTOPS_INLINE Vec operator|(Vec b) const { return raw | b.raw; }
  POINTOPS_INLINE Vec operator~() const { return ~raw; }
  POINTOPS_INLINE IntVec<T> operator<(Vec b) const { return raw < b.raw; }
  POINTOPS_INLINE IntVec<T> operator>(Vec b) const { return raw > b.raw; }
  POINTOPS_INLINE IntVec<T> operator<=(Vec b) const { return raw <= b.raw; }
  POINTOPS_INLINE IntVec<T> operator>=(Vec b) const { return raw >= b.raw; }
  POINTOPS_INLINE IntVec<T> operator==(Vec b) const { return raw == b.raw; }
  POINTOPS_INLINE IntVec<T> operator!=(Vec b) const { return raw != b.raw; }
};

template <class T>
POINTOPS_INLINE Vec<T> select(IntVec<T> condition, Vec<T> yes, Vec<T> no) {
  return condition.raw < 0 ? yes.raw : no.raw;
}

#ifdef POINTOPS_X86

template <class T>
POINTOPS_INLINE Vec<T> smaller(Vec<T> a, Vec<T> b) {
  if constexpr (sizeof(T) == 4) return POINTOPS_X86(min_ps)(a.raw, b.raw);
  if constexpr (sizeof(T) == 8) return POINTOPS_X86(min_pd)(a.raw, b.raw);
}

template <class T>
POINTOPS_INLINE Vec<T> larger(Vec<T> a, Vec<T> b) {
  if constexpr (sizeof(T) == 4) return POINTOPS_X86(max_ps)(a.raw, b.raw);
  if constexpr (sizeof(T) == 8) return POINTOPS_X86(max_pd)(a.raw, b.raw);
}

// Bit i is set if lane i is true.
template <class Int>
POINTOPS_INLINE uint32_t lane_bits(Vec<Int> mask) {
#ifdef __AVX512F__
  if constexpr (sizeof(Int) == 4) return _mm512_movepi32_mask(__m512i(mask.raw));
  if constexpr (sizeof(Int) == 8) return _mm512_movepi64_mask(__m512i(mask.raw));
#else
  if constexpr (sizeof(Int) == 4) return POINTOPS_X86(movemask_ps)(Vec<float>::Raw(mask.raw));
  if constexpr (sizeof(Int) == 8) return POINTOPS_X86(movemask_pd)(Vec<double>::Raw(mask.raw));
#endif
}

#else

template <class T>
POINTOPS_INLINE Vec<T> smaller(Vec<T> a, Vec<T> b) {
  return select(a < b, a, b);
}

template <class T>
POINTOPS_INLINE Vec<T> larger(Vec<T> a, Vec<T> b) {
  return select(a > b, a, b);
}

template <class Int>
POINTOPS_INLINE uint32_t lane_bits(Vec<Int> mask) {
  uint32_t bits = 0;
  for (int lane = 0; lane < mask.kLanes; ++lane) bits |= uint32_t(mask[lane] & 1) << lane;
  return bits;
}

#endif

template <class Int>
POINTOPS_INLINE bool any(Vec<Int> mask) {
  return lane_bits(mask) != 0;
}

// a * b + c, fused where the target can.
POINTOPS_INLINE Vec<float> multiply_add(Vec<float> a, Vec<float> b, Vec<float> c) {
#if defined(__FMA__)
  return POINTOPS_X86(fmadd_ps)(a.raw, b.raw, c.raw);
#elif defined(__ARM_FEATURE_FMA)
  for (int lane = 0; lane < c.kLanes; ++lane) c.raw[lane] = std::fma(a[lane], b[lane], c[lane]);
  return c;
#else
  return a * b + c;
#endif
}

template <class T>
POINTOPS_INLINE Vec<T> abs(Vec<T> a) {
  return bit_cast<Vec<T>>(bit_cast<IntVec<T>>(a) & ~bit_cast<IntVec<T>>(Vec<T>(T(-0.0))));
}

template <class T>
POINTOPS_INLINE Vec<T> sqrt(Vec<T> a) {
  for (int lane = 0; lane < a.kLanes; ++lane) a.raw[lane] = std::sqrt(a[lane]);
  return a;
}

// The first `count` lanes, which may be none or more than all. The others load as zeros.
POINTOPS_INLINE Vec<float> load_first(const float* address, int count) {
  if (count >= Vec<float>::kLanes) return Vec<float>::load(address);
#ifdef __AVX512F__
  return _mm512_maskz_loadu_ps(__mmask16((1 << larger(count, 0)) - 1), address);
#elif defined(__AVX2__)
  return _mm256_maskload_ps(address, __m256i(IntVec<float>::Raw{0, 1, 2, 3, 4, 5, 6, 7} < count));
#else
  Vec<float> values(0.f);
  for (int lane = 0; lane < count; ++lane) values.raw[lane] = address[lane];
  return values;
#endif
}

POINTOPS_INLINE void store_first(Vec<float> values, float* address, int count) {
  if (count >= values.kLanes) return values.store(address);
#ifdef __AVX512F__
  _mm512_mask_storeu_ps(address, __mmask16((1 << larger(count, 0)) - 1), values.raw);
#else
  for (int lane = 0; lane < count; ++lane) address[lane] = values[lane];
#endif
}

// Lane i of the result is lane Source::of(i) of a and b together.
template <class Source, int... Lane>
POINTOPS_INLINE Vec<float> shuffled(Vec<float> a, Vec<float> b,
                                    std::integer_sequence<int, Lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a.raw, b.raw, Source::of(Lane)...);
#else
  return __builtin_shuffle(a.raw, b.raw, IntVec<float>::Raw{Source::of(Lane)...});
#endif
}

template <class Source>
POINTOPS_INLINE Vec<float> shuffled(Vec<float> a, Vec<float> b) {
  return shuffled<Source>(a, b, std::make_integer_sequence<int, Vec<float>::kLanes>());
}

// The lanes of the lower (Half = 0) or upper halves of a and b, alternately.
template <int Half>
struct Interleaved {
  static constexpr int kLanes = Vec<float>::kLanes;
  static constexpr int of(int lane) { return (Half * kLanes + lane) / 2 + lane % 2 * kLanes; }
};

// A square of lanes: log2(lanes) perfect shuffles swap its rows and columns.
POINTOPS_INLINE void transpose(Vec<float> (&square)[Vec<float>::kLanes]) {
  constexpr int kLanes = Vec<float>::kLanes;
  POINTOPS_UNROLL
  for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
    Vec<float> next[kLanes];
    POINTOPS_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      next[2 * i] = shuffled<Interleaved<0>>(square[i], square[i + kLanes / 2]);
      next[2 * i + 1] = shuffled<Interleaved<1>>(square[i], square[i + kLanes / 2]);
    }
    POINTOPS_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = next[i];
  }
}

// Folds a raw vector of Ts in halves with `combine`, which takes two raw vectors or two scalars.
template <class T, class Raw, class Combine>
POINTOPS_INLINE T fold_lanes(Raw lanes, Combine combine) {
  if constexpr (sizeof(Raw) == 2 * sizeof(T)) {
    return combine(lanes[0], lanes[1]);
  } else {
    using Half = typename RawVector<T, sizeof(Raw) / 2>::Type;
    union {
      Raw whole;
      Half halves[2];
    } split{lanes};
    return fold_lanes<T>(combine(split.halves[0], split.halves[1]), combine);
  }
}

template <class T>
POINTOPS_INLINE T sum_of_lanes(Vec<T> a) {
  return fold_lanes<T>(a.raw, [](auto x, auto y) { return x + y; });
}

// Neither is defined if a lane is NaN.
template <class T>
POINTOPS_INLINE T smallest_lane(Vec<T> a) {
  return fold_lanes<T>(a.raw, [](auto x, auto y) { return x < y ? x : y; });
}

template <class T>
POINTOPS_INLINE T largest_lane(Vec<T> a) {
  return fold_lanes<T>(a.raw, [](auto x, auto y) { return x > y ? x : y; });
}

}  // namespace pointops
