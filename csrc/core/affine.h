// One element of the training layers' normalisation and of its gradient. V is float or a vector.
#pragma once

#include "core/scalar.h"

namespace pointops {

struct BFloat16 {
  uint16_t bits;

  POINTOPS_INLINE explicit operator float() const { return bit_cast<float>(uint32_t(bits) << 16); }
};

// Each returns the value as it was stored.
POINTOPS_INLINE float store(float value, float& place) { return place = value; }

POINTOPS_INLINE float store(float value, BFloat16& place) {  // to nearest, ties to even
  const uint32_t word = bit_cast<uint32_t>(value), rounded = word + 0x7fff + (word >> 16 & 1);
  const uint32_t kept = value != value ? 0x7fff0000 : rounded & 0xffff0000;
  place.bits = uint16_t(kept >> 16);
  return bit_cast<float>(kept);
}

template <class V>
struct Norm {
  V center, scale, shift;

  // The centre is subtracted first, so that a large mean costs no precision. NaN passes the floor,
  // which is 0 for a ReLU and otherwise -infinity.
  POINTOPS_INLINE V apply(V z, V floor) const {
    return larger(floor, (z - center) * scale + shift);
  }

  // The part of the result's gradient that passes the floor.
  POINTOPS_INLINE V passed(V gradient, V z, V floor) const {
    return select((z - center) * scale + shift <= floor, V(0), gradient);
  }
};

POINTOPS_INLINE float floor_of(bool relu) { return relu ? 0 : -INFINITY; }

// A back end's column loop calls `load` and then `finish` for each element of an unmasked row. That
// writes `result` and returns the two terms to be summed down the column.
struct Loaded {
  float z, other;
};

struct Terms {
  double first, second;
};

template <class Z, class Result>
struct AffineElement {
  const Z *z, *other;  // the addend, or null
  float floor;
  Result* result;

  POINTOPS_INLINE Terms finish(int64_t i, Loaded loaded, const Norm<float>& norm) const {
    const double stored = store(norm.apply(loaded.z, floor) + loaded.other, result[i]);
    return {stored, stored * stored};
  }
};

template <class Z, class Gradient>
struct AffineBackwardElement {
  const Z* z;
  const Gradient* other;  // the gradient
  float floor;
  Z* result;

  POINTOPS_INLINE Terms finish(int64_t i, Loaded loaded, const Norm<float>& norm) const {
    const float passed = norm.passed(loaded.other, loaded.z, floor);
    store(passed * norm.scale, result[i]);
    return {passed, passed * (loaded.z - norm.center)};
  }
};

template <class Element>
POINTOPS_INLINE Loaded load(const Element& element, int64_t i, bool has_other) {
  return {float(element.z[i]), has_other ? float(element.other[i]) : 0.f};
}

}  // namespace pointops
