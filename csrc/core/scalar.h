// Scalar twins of the CPU's vector functions, so that the maths in this folder is written once and
// serves a SIMD register as well as a CUDA thread. Nothing is compiled with contraction or
// fast-math: every back end rounds each expression the same way.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define POINTOPS_INLINE __host__ __device__ __forceinline__
#else
#define POINTOPS_INLINE inline __attribute__((always_inline))
#endif

#if defined(__CUDA_ARCH__)
#define POINTOPS_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__) || defined(__SANITIZE_ADDRESS__)
#define POINTOPS_UNROLL  // speed is no object, and instrumenting unrolled code takes minutes
#else
#define POINTOPS_UNROLL _Pragma("GCC unroll 32")
#endif

namespace pointops {

using std::abs;
using std::sqrt;

using Word = unsigned long long;  // 64 bits, as CUDA's atomic functions spell them

template <class T>
inline constexpr T kEpsilon = sizeof(T) == 4 ? T(0x1p-23) : T(0x1p-52);

template <class T>
POINTOPS_INLINE T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

// Both return `b` if either argument is NaN, as x86 does.
template <class T>
POINTOPS_INLINE T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
POINTOPS_INLINE T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
POINTOPS_INLINE bool is_finite(T value) {
  return abs(value) < T(INFINITY);
}

// A value of weight 0 counts for nothing, even if it is NaN.
template <class V>
POINTOPS_INLINE V weighted(V value, V weight) {
  return select(weight > V(0.f), value * weight, V(0.f));
}

template <class To, class From>
POINTOPS_INLINE To bit_cast(const From& value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(static_cast<void*>(&result), &value, sizeof(To));
  return result;
}

// Its position; `bits` is not zero.
template <class Bits>
POINTOPS_INLINE int highest_bit(Bits bits) {
#ifdef __CUDA_ARCH__
  return sizeof(Bits) == 4 ? 31 - __clz(int(bits)) : 63 - __clzll(bits);
#else
  return 63 - __builtin_clzll(bits);
#endif
}

// Integers that sort as the floats do, and back.
POINTOPS_INLINE uint32_t sortable(float value) {
  const uint32_t bits = bit_cast<uint32_t>(value);
  return bits ^ (uint32_t(int32_t(bits) >> 31) | 0x80000000);
}

POINTOPS_INLINE float from_sortable(uint32_t key) {
  return bit_cast<float>(key ^ (key >> 31 ? 0x80000000 : 0xffffffff));
}

POINTOPS_INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace pointops
