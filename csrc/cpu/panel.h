// Between torch's rows and tiles. A panel is 32 columns of a tile's points, one TileRow per point;
// its transpose is 32 of the tile's units.
#pragma once

#include "cpu/tile.h"

namespace pointops {

using Panel = TileRow[kTilePoints];

inline int64_t padded_width(int64_t width) { return ceil_div(width, kTilePoints) * kTilePoints; }

// The columns of one panel. Those past the row's end read as zeros.
struct Columns {
  int64_t first;
  int count;

  POINTOPS_INLINE TileRow load(const float* row) const {
    TileRow values;
    for (int v = 0; v < kTileVectors; ++v)
      values.vectors[v] = load_first(row + first + v * Floats::kLanes, count - v * Floats::kLanes);
    return values;
  }

  POINTOPS_INLINE void store(const TileRow& values, float* row) const {
    for (int v = 0; v < kTileVectors; ++v)
      store_first(values.vectors[v], row + first + v * Floats::kLanes, count - v * Floats::kLanes);
  }
};

// The range of a width's Columns.
struct Panels {
  int64_t width, first = 0;

  explicit Panels(int64_t width) : width(width) {}
  Panels begin() const { return *this; }
  int64_t end() const { return width; }
  bool operator!=(int64_t end) const { return first < end; }
  void operator++() { first += kTilePoints; }
  Columns operator*() const { return {first, int(std::min<int64_t>(kTilePoints, width - first))}; }
};

// Only the first `count` rows of `out` are sure to be written.
inline void transpose(const TileRow* in, TileRow* out, int count = kTilePoints) {
  constexpr int kLanes = Floats::kLanes;
  for (int column = 0; column * kLanes < count; ++column) {
    for (int row = 0; row < kTileVectors; ++row) {
      Floats square[kLanes];
      POINTOPS_UNROLL
      for (int i = 0; i < kLanes; ++i) square[i] = in[row * kLanes + i].vectors[column];
      transpose(square);
      POINTOPS_UNROLL
      for (int i = 0; i < kLanes; ++i) out[column * kLanes + i].vectors[row] = square[i];
    }
  }
}

// Adds a panel's live columns to a tile.
inline void append_units(const Panel& panel, Columns part, Tile& tile) {
  Panel units;
  transpose(panel, units, part.count);
  Tile grown = tile;
  for (int i = 0; i < part.count; ++i) grown.append(int(part.first) + i, units[i]);
  tile = grown;
}

}  // namespace pointops
