// Upper bounds on a layer's outputs, for up to 32 tiles at once.
//
// If a tile's inputs lie within c +- r, no output exceeds W c + |W| r. The bounds are themselves
// computed as a tile, whose lanes are tiles of points. r is widened by the worst rounding of both
// sums, so an output that its bound rules out would also have lost if it had been computed.
#pragma once

#include "cpu/stack.h"

namespace pointops {

// A slot for each input that is live in some tile, in order of first appearance.
class Ranges {
 public:
  explicit Ranges(int capacity)
      : rounding_(2 * (capacity + 4) * kEpsilon<float>),
        centers_(capacity),
        radii_(capacity),
        inputs_(capacity),
        slots_(capacity, -1) {}

  Tile centers() const { return {centers_.data(), inputs_.data(), count_}; }
  Tile radii() const { return {radii_.data(), inputs_.data(), count_}; }

  // Half the width of a range, widened.
  float radius(float low, float high) const {
    return 0.5f * (high - low) + rounding_ * larger(-low, high);
  }

  void clear() {
    while (count_ > 0) slots_[inputs_[--count_]] = -1;
  }

  // Takes in a tile's rows from `first` on. NaN or infinity makes r NaN, which rules nothing out.
  void cover(int lane, const Tile& tile, int first = 0) {
    for (int i = first; i < tile.live; ++i) {
      const Floats* values = tile.rows[i].vectors;
      Floats lows = values[0], highs = values[0], sum = values[0];
      for (int v = 1; v < kTileVectors; ++v) {
        lows = smaller(lows, values[v]), highs = larger(highs, values[v]), sum = sum + values[v];
      }
      const float low = smallest_lane(lows), high = largest_lane(highs);
      const float widened = radius(low, high);
      const int slot = slot_of(tile.live_units[i]);
      centers_[slot].values()[lane] = 0.5f * low + 0.5f * high;
      radii_[slot].values()[lane] = any(sum != sum) || !is_finite(widened) ? NAN : widened;
    }
  }

 private:
  int slot_of(int input) {
    if (slots_[input] < 0) {
      centers_[count_] = radii_[count_] = TileRow{};
      inputs_[count_] = input;
      slots_[input] = count_++;
    }
    return slots_[input];
  }

  const float rounding_;
  Buffer<TileRow> centers_, radii_;
  Buffer<int32_t> inputs_;
  std::vector<int32_t> slots_;
  int count_ = 0;
};

// A list of a layer's units.
struct Units {
  const int32_t* units;
  int count;

  int operator[](int i) const { return units[i]; }
};

// Finds, for each tile, the units that may reach a level there.
class Screen {
 public:
  explicit Screen(int64_t width) : bounds_(width), units_(width), tiles_(width), found_(width) {}

  template <class LevelOf>
  void bound(const Ranges& ranges, const Layer& layer, Units units, LevelOf&& level_of) {
    hopeful_ = 0;
    for (int first = 0; first < units.count; first += kBlockUnits) {
      const float* weights[kBlockUnits];
      for (int u = 0; u < kBlockUnits; ++u)
        weights[u] = layer.row(units[std::min(first + u, units.count - 1)]);
      TileRow centers[kBlockUnits], radii[kBlockUnits];
      multiply_block(ranges.centers(), weights, centers);
      multiply_block<true>(ranges.radii(), weights, radii);
      for (int u = 0; u < std::min(kBlockUnits, units.count - first); ++u) {
        TileRow& bounds = bounds_[hopeful_];
        for (int v = 0; v < kTileVectors; ++v)
          bounds.vectors[v] = centers[u].vectors[v] + radii[u].vectors[v];
        const uint32_t tiles = bounds.not_below(Floats(level_of(units[first + u])));
        units_[hopeful_] = units[first + u], tiles_[hopeful_] = tiles;
        hopeful_ += tiles != 0;
      }
    }
  }

  Units candidates(int tile) {
    return {found_.data(), hopeful_in(tile, [&](int i) { return units_[i]; })};
  }

  // For levels that have risen since `bound`.
  Units candidates(int tile, const float* levels) {
    const int listed = hopeful_in(tile, [](int i) { return i; });
    int count = 0;
    for (int j = 0; j < listed; ++j) {
      const int i = found_[j], unit = units_[i];
      found_[count] = unit;
      count += !(bounds_[i].values()[tile] < levels[unit]);
    }
    return {found_.data(), count};
  }

 private:
  template <class Entry>
  int hopeful_in(int tile, Entry&& entry) {
    int count = 0;
    for (int i = 0, end = hopeful_; i < end; ++i) {
      found_[count] = entry(i);
      count += tiles_[i] >> tile & 1;
    }
    return count;
  }

  // For each unit that may reach its level somewhere: its bounds, its number, and where, as bits.
  Buffer<TileRow> bounds_;
  Buffer<int32_t> units_;
  Buffer<uint32_t> tiles_;
  Buffer<int32_t> found_;
  int hopeful_ = 0;
};

}  // namespace pointops
