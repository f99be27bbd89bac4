// Morton codes: sorting by them puts nearby points next to each other. They only steer the search,
// so their rounding never changes a result.
#pragma once

#include "core/xyz.h"

namespace pointops {

constexpr int kMortonAxisBits = 10;  // three axes fit a 32-bit word

// Puts two zeros after each of the ten low bits.
POINTOPS_INLINE uint32_t spread_bits(uint32_t bits) {
  bits = (bits | bits << 16) & 0x030000ff;
  bits = (bits | bits << 8) & 0x0300f00f;
  bits = (bits | bits << 4) & 0x030c30c3;
  return (bits | bits << 2) & 0x09249249;
}

// Cubic cells over a box. Halves are subtracted so that the widest finite box does not overflow.
template <class T>
struct MortonGrid {
  Xyz<T> half_low;
  T cells_per_half_unit;

  POINTOPS_INLINE explicit MortonGrid(const Box<T>& box) : half_low(box.low * T(0.5)) {
    const Xyz<T> half_extent = box.high * T(0.5) - half_low;
    cells_per_half_unit =
        T(1 << kMortonAxisBits) / larger(half_extent.x, larger(half_extent.y, half_extent.z));
  }

  // A box of no extent gives NaN here, which the clamp sends to the last cell.
  POINTOPS_INLINE uint32_t code(const Xyz<T>& p) const {
    const Xyz<T> cell = (p * T(0.5) - half_low) * cells_per_half_unit;
    const T last = T((1 << kMortonAxisBits) - 1);
    return spread_bits(int32_t(smaller(cell.x, last))) |
           spread_bits(int32_t(smaller(cell.y, last))) << 1 |
           spread_bits(int32_t(smaller(cell.z, last))) << 2;
  }
};

// Ranks the coarsest power-of-two grid that separates two coordinates: -1 if they are equal.
template <class T>
POINTOPS_INLINE int dividing_level(T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr int kMantissa = sizeof(T) == 4 ? 23 : 52;
  if (a == b) return -1;
  if ((a < 0) != (b < 0)) return INT32_MAX;
  const Bits x = bit_cast<Bits>(abs(a)), y = bit_cast<Bits>(abs(b));
  const int exponent = larger(int(larger(x, y) >> kMantissa), 1);
  return exponent + smaller(highest_bit(x ^ y), kMantissa);
}

// Morton order at unlimited resolution, with no box and no codes: the axis on which the points part
// first decides. Negative if a comes first, and zero if they are equal.
template <class T>
POINTOPS_INLINE int compare_in_morton_order(const Xyz<T>& a, const Xyz<T>& b) {
  const int x = dividing_level(a.x, b.x), y = dividing_level(a.y, b.y),
            z = dividing_level(a.z, b.z);
  const T first = z >= larger(x, y) ? a.z : y >= x ? a.y : a.x;
  const T second = z >= larger(x, y) ? b.z : y >= x ? b.y : b.x;
  return (first > second) - (first < second);
}

}  // namespace pointops
