// The max-pool of one narrow layer over a small cloud, as in a pillar or a voxel of a detector.
//
// Finding the largest lane of a tile would cost more than such a layer's products. Here the roles
// are swapped: the weights are the tiles, with units as their lanes, and points are the rows that
// multiply them. The sums have the same bits either way.
#pragma once

#include "core/pool.h"
#include "cpu/stack.h"

namespace pointops {

class NarrowPool {
 public:
  static bool suits(const Stack& stack) {
    return stack.depth() == 1 && stack.shares_weights() && stack.widest_input() <= kTilePoints;
  }

  explicit NarrowPool(const Layer& layer)
      : layer_(layer), storage_(ceil_div(layer.outputs, kTilePoints), layer.inputs) {
    for (const Columns part : Panels(layer.outputs)) {
      Tile units = storage_[tiles_.size()];
      for (; units.live < layer.inputs; ++units.live) {
        units.rows[units.live] = {}, units.live_units[units.live] = units.live;
        for (int i = 0; i < part.count; ++i)
          units.rows[units.live].values()[i] = layer.row(part.first + i)[units.live];
      }
      tiles_.push_back(units);
    }
  }

  // Calls finish(unit, key) with each unit's maximum.
  template <class Finish>
  void run(const float* x, const ListedRows& listed, Finish&& finish) const {
    using Ints = IntVec<float>;
    for (const Columns part : Panels(layer_.outputs)) {
      Ints best[kTileVectors], winners[kTileVectors];  // pool_key's halves, in signed order
      std::fill_n(best, kTileVectors, Ints(INT32_MIN));
      std::fill_n(winners, kTileVectors, Ints(-1));
      const auto raise = [&](int point, const TileRow& sums) {
        const Ints row(listed.rows[point]);
        for (int v = 0; v < kTileVectors; ++v) {
          const Floats sum = sums.vectors[v] + Floats(0.f);
          const Ints bits = bit_cast<Ints>(sum);
          const Ints rank =
              sum.raw != sum.raw ? Ints(INT32_MAX).raw : bits.raw ^ (bits.raw >> 31 & INT32_MAX);
          const auto wins =
              rank.raw > best[v].raw || (rank.raw == best[v].raw && row.raw < winners[v].raw);
          best[v] = wins ? rank.raw : best[v].raw, winners[v] = wins ? row.raw : winners[v].raw;
        }
      };
      const auto point_at = [&](int i) { return x + int64_t(listed.rows[i]) * layer_.inputs; };
      multiply(tiles_[part.first / kTilePoints], int(listed.count), point_at, raise);
      uint32_t high[kTilePoints], low[kTilePoints];
      memcpy(high, best, sizeof high), memcpy(low, winners, sizeof low);
      for (int i = 0; i < part.count; ++i)
        finish(part.first + i, PoolKey(high[i] ^ 0x80000000) << 32 | ~low[i]);
    }
  }

 private:
  const Layer layer_;
  const Tiles storage_;
  std::vector<Tile> tiles_;
};

}  // namespace pointops
