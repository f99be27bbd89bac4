// A tile of points on its way through a stack of layers, and the matrix kernel that moves it.
//
// A tile holds one row of kTilePoints values for each live unit. A unit that ReLU has zeroed for
// the whole tile is left out, so the next layer skips its column; adding those zeros would change
// no sum. Similar points share most of their dead units, which is why rows are grouped first.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/memory.h"
#include "cpu/simd.h"
#include "tensor.h"

namespace pointops {

using Floats = Vec<float>;

// Two AVX-512 vectors: the fewest points that hide the latency of a multiply-add. More would share
// fewer dead units and loosen the pool's bounds.
constexpr int kTilePoints = 32;
constexpr int kTileVectors = kTilePoints / Floats::kLanes;
// The tiles of a group, which collapse.h treats together. Their bounds fill the lanes of a tile.
constexpr int kGroupTiles = kTilePoints;
// Outputs computed at once. Each takes two accumulators, of 32 registers or of 16.
constexpr int kBlockUnits = kVectorBytes == 64 ? 8 : 6;

struct TileRow {
  Floats vectors[kTileVectors];

  float* values() { return reinterpret_cast<float*>(vectors); }
  const float* values() const { return reinterpret_cast<const float*>(vectors); }

  // Bit i is set if value i is at least `level`, or either is NaN.
  POINTOPS_INLINE uint32_t not_below(Floats level) const {
    uint32_t bits = 0;
    for (int v = 0; v < kTileVectors; ++v)
      bits |= lane_bits(~(vectors[v] < level)) << (v * Floats::kLanes);
    return bits;
  }

  POINTOPS_INLINE bool is_zero() const {
    IntVec<float> bits = bit_cast<IntVec<float>>(vectors[0]);
    for (int v = 1; v < kTileVectors; ++v) bits = bits | bit_cast<IntVec<float>>(vectors[v]);
    return !any(bits != IntVec<float>(0));
  }
};

struct Tile {
  TileRow* rows;
  int32_t* live_units;  // the unit that each row belongs to
  int live;

  // Leaves the unit out, without a branch, if its row is all zero.
  POINTOPS_INLINE void append(int unit, const TileRow& row) {
    const bool is_live = !row.is_zero();
    for (int v = 0; v < kTileVectors; ++v) rows[live].vectors[v] = row.vectors[v];
    live_units[live] = unit;
    live += is_live;
  }
};

// Storage for `count` tiles of `width` units.
class Tiles {
 public:
  Tiles(int count, int64_t width) : width_(width), rows_(count * width), units_(count * width) {}
  Tile operator[](int i) const { return {&rows_[i * width_], &units_[i * width_], 0}; }

 private:
  int64_t width_;
  Buffer<TileRow> rows_;
  Buffer<int32_t> units_;
};

// sums[u] = the sum over live units k of weights[u][k] * row k, or of its magnitude * row k.
template <bool kMagnitudes = false>
inline void multiply_block(const Tile& in, const float* const (&weights)[kBlockUnits],
                           TileRow (&sums)[kBlockUnits]) {
  for (int strip = 0; strip < kTileVectors; strip += 2) {
    Floats left[kBlockUnits], right[kBlockUnits];
    POINTOPS_UNROLL
    for (int u = 0; u < kBlockUnits; ++u) left[u] = right[u] = Floats(0.f);
    for (int i = 0; i < in.live; ++i) {
      const int64_t unit = in.live_units[i];
      const Floats a = in.rows[i].vectors[strip], b = in.rows[i].vectors[strip + 1];
      POINTOPS_UNROLL
      for (int u = 0; u < kBlockUnits; ++u) {
        const Floats weight =
            kMagnitudes ? abs(Floats(weights[u][unit])) : Floats(weights[u][unit]);
        left[u] = multiply_add(weight, a, left[u]);
        right[u] = multiply_add(weight, b, right[u]);
      }
    }
    POINTOPS_UNROLL
    for (int u = 0; u < kBlockUnits; ++u) {
      sums[u].vectors[strip] = left[u], sums[u].vectors[strip + 1] = right[u];
    }
  }
}

// Calls emit(i, sums) with the product of the tile and each weight row row_of(i), for i < count.
template <class RowOf, class Emit>
POINTOPS_INLINE void multiply(const Tile& in, int count, RowOf&& row_of, Emit&& emit) {
  for (int first = 0; first < count; first += kBlockUnits) {
    const float* weights[kBlockUnits];
    for (int u = 0; u < kBlockUnits; ++u) weights[u] = row_of(std::min(first + u, count - 1));
    TileRow sums[kBlockUnits];
    multiply_block(in, weights, sums);
    for (int u = 0; u < std::min(kBlockUnits, count - first); ++u) emit(first + u, sums[u]);
  }
}

}  // namespace pointops
