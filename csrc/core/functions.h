// Functions of a float or of Lanes, to within a few units in the last place. A library's would not
// vectorise. Include a back end's lanes.h first.
#pragma once

#include <cfloat>

#include "core/xyz.h"

namespace pointops {

POINTOPS_INLINE int32_t bits_of(float value) { return bit_cast<int32_t>(value); }
POINTOPS_INLINE float of_bits(int32_t bits) { return bit_cast<float>(bits); }

constexpr float kLn2 = 0.69314718f;
constexpr float kRounder =
    12582912;  // added to a small number, it leaves it whole in its last bits
constexpr int32_t kRounderBits = 0x4b400000, kOneBits = 0x3f800000;

// NaN stays NaN.
template <class V>
POINTOPS_INLINE V clamped(V value, float low, float high) {
  return smaller(V(high), larger(V(low), value));
}

template <class V>
POINTOPS_INLINE V positive_part(V value) {
  return larger(V(0.f), value);
}

template <class V>
POINTOPS_INLINE V squared(V value) {
  return value * value;
}

// Of a positive, finite value. With m between the roots of 1/2 and 2, log m = 2 atanh s.
template <class V>
POINTOPS_INLINE V log_of(V value) {
  constexpr int32_t kRootHalfBits = 0x3f3504f3;
  const auto bits = bits_of(abs(value));
  const auto exponent = (bits - kRootHalfBits) >> 23;
  const V m = of_bits(bits - exponent * (1 << 23)), s = (m - 1.f) / (m + 1.f), t = s * s;
  const V series = 2.f + t * (2.f / 3 + t * (2.f / 5 + t * (2.f / 7 + t * (2.f / 9))));
  return (of_bits(exponent + kRounderBits) - kRounder) * kLn2 + (s * series + 0.f * value);
}

template <class V>
POINTOPS_INLINE V exp_of(V value) {
  value = clamped(value, -87, 88);
  const V shifted = value * (1 / kLn2) + kRounder, whole = shifted - kRounder;
  const V r = value - whole * 0.693359375f + whole * 2.12194440e-4f;  // log 2 in two parts
  const V tail = 1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720)));
  const V series = 1.f + r * (1.f + r * (0.5f + r * tail));
  return series * of_bits(((bits_of(shifted) + 127) & 0xff) << 23);
}

template <class V>
POINTOPS_INLINE V sigmoid(V value) {
  return 1.f / (1.f + exp_of(-value));
}

template <class V>
POINTOPS_INLINE V total_of(const Xyz<V>& a) {
  return a.x + a.y + a.z;
}

template <class V>
POINTOPS_INLINE V largest_of(const Xyz<V>& a) {
  return larger(larger(a.x, a.y), a.z);
}

template <class V, class Change>
POINTOPS_INLINE Xyz<V> each(const Xyz<V>& a, Change change) {
  return {change(a.x), change(a.y), change(a.z)};
}

// Zero stays zero.
template <class V>
POINTOPS_INLINE Xyz<V> unit(const Xyz<V>& a) {
  return a * (1.f / sqrt(larger(dot(a, a), V(1e-36f))));
}

}  // namespace pointops
