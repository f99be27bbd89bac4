// The cells of a frame or a cloud, at several levels, as tables that say which cell reads which.
#pragma once

#include <vector>

#include "tensor.h"

namespace pointops {

constexpr int kTaps = 9;
constexpr int kMeans = 10;  // xyz, colour, normal and coverage
constexpr int kMostLevels = 8;

// For each cell, `count` cells of the next level and their shares.
struct Blends {
  int32_t* cells;
  float* shares;
  int count;

  POINTOPS_INLINE Blends from(int64_t row) const {
    return {cells + row * count, shares + row * count, count};
  }
};

// Each table has the rows of one level after another, from `starts`. Cells are numbered within
// their level, and a tap of -1 reads zeros. A level may use fewer rows than it has.
struct Lattice {
  int levels;
  int64_t starts[kMostLevels + 1];
  int32_t *counts, *taps;
  Blends children, parents;

  // The tables are int32 or float32, in the order of the fields.
  Lattice(const std::vector<Tensor>& tables, const std::vector<int64_t>& level_starts)
      : levels(int(level_starts.size()) - 1),
        counts(tables.at(0).as<int32_t>()),
        taps(tables.at(1).as<int32_t>()),
        children{tables.at(2).as<int32_t>(), tables.at(3).as<float>(), int(tables.at(2).size(1))},
        parents{tables.at(4).as<int32_t>(), tables.at(5).as<float>(), int(tables.at(4).size(1))} {
    if (levels > kMostLevels) throw std::invalid_argument("a lattice has at most 8 levels");
    for (int level = 0; level <= levels; ++level) starts[level] = level_starts[level];
  }

  int64_t capacity(int level) const { return starts[level + 1] - starts[level]; }
};

// One level's rows, for a launch.
struct Rows {
  int64_t capacity;
  const int32_t* count;
};

// output = or += bias + weights times each cell's input, or that of its taps, then perhaps a ReLU.
struct CellLayer {
  Rows rows;
  const float* input;
  int inputs;
  const int32_t* taps;   // or null
  const float* weights;  // (taps x inputs + 1, padded outputs), with the bias last
  float* output;
  int outputs;
  enum Ending { kPlain, kRelu, kAdded } ending;

  POINTOPS_INLINE int tap_count() const { return taps ? kTaps : 1; }
  POINTOPS_INLINE int stride() const { return (outputs + 15) / 16 * 16; }
  POINTOPS_INLINE const float* bias() const {
    return weights + int64_t(tap_count()) * inputs * stride();
  }
};

}  // namespace pointops
