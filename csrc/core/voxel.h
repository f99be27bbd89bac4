// The cell that holds a point. Its coordinates stay doubles, so no extent overflows a key.
#pragma once

#include "core/xyz.h"

namespace pointops {

using Cell = Xyz<double>;

// Adding zero turns -0 into +0, so that equal cells have equal bits.
template <class T>
POINTOPS_INLINE double cell_coordinate(T value, double voxel_size) {
  return std::floor(double(value) / voxel_size) + 0.0;
}

POINTOPS_INLINE bool same_cell(const Cell& a, const Cell& b) {
  return (a.x == b.x) & (a.y == b.y) & (a.z == b.z);
}

// Small integers differ only in a double's high bits, so those are folded down before multiplying.
POINTOPS_INLINE uint32_t hash_cell(const Cell& cell) {
  const uint64_t x = bit_cast<uint64_t>(cell.x), y = bit_cast<uint64_t>(cell.y),
                 z = bit_cast<uint64_t>(cell.z);
  const uint64_t mixed = (x ^ x >> 32) * 0x9e3779b97f4a7c15 + (y ^ y >> 32) * 0xc2b2ae3d27d4eb4f +
                         (z ^ z >> 32) * 0x165667b19e3779f9;
  return uint32_t(mixed >> 32);
}

}  // namespace pointops
