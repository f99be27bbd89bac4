// A ReLU stack, collapsed for one group of similar points.
//
// Each unit is assumed on or off, as it is at the group's mean. Since relu(z) = z + relu(-z), its
// output is that assumption's linear term (z or 0) plus a deviation, relu(-z) or relu(z), which is
// zero wherever the assumption holds. The linear terms compose once for the whole group, so every
// layer becomes a matrix on one basis: the inputs, 1, and the deviations that occur in the group.
// Few occur in any one tile, and bounds (bounds.h) say which units to examine there. Nothing is
// approximated, and no coefficient depends on the size of the points' values.
#pragma once

#include "cpu/bounds.h"
#include "cpu/parallel.h"
#include "kernel.h"

namespace pointops {

// What a stack's last layer costs, as shares of computing every output for every tile.
struct LastShares {
  float dense = 1, collapsed = 1;
};

class Collapse {
 public:
  static bool may_pay(const Stack& stack, const ListedRows& listed, LastShares last_shares);
  Collapse(const Stack& stack, int64_t cloud, LastShares last_shares);

  // Takes a group through the hidden layers, or returns false if the dense kernel is cheaper or
  // would be much more precise.
  bool run_hidden(const float* x, const ListedRows& listed, int64_t group);

  // After run_hidden: the basis at each tile, and the last layer on that basis, less its bias.
  const PointTile* tiles() const { return tiles_; }
  int count() const { return count_; }
  const Ranges& ranges() const { return ranges_; }
  const Layer& last() const { return layer_; }

  // The layer's units whose bound over the whole group is not below their level.
  template <class LevelOf>
  Units reaching(LevelOf&& level_of) {
    reaching_.resize(layer_.outputs);
    int count = 0;
    for (int unit = 0; unit < layer_.outputs; ++unit)
      reaching_[count] = unit, count += !(bounds_[unit] < level_of(unit));
    return {reaching_.data(), count};
  }

 private:
  // What became of a layer's units, as shares of them.
  struct Shares {
    float on, suspect, examined_in_tile, deviating_in_tile, deviating;
  };

  void load(const Layer& first, const float* x, const ListedRows& listed, int64_t group);
  bool summarize();
  void assume_signs();
  bool bound_units();
  bool find_deviations(const float* gains, Shares& shares);
  bool may_cancel(const float* gains) const;
  bool cancels(const Tile& known, const Tile& grown, const float* gains) const;
  bool pays(int next, const Shares& shares) const;
  void compose(const Layer& next, bool with_bias);

  const Stack& stack_;
  const int64_t cloud_;
  const LastShares last_shares_;
  const int capacity_;  // of the basis
  const Tiles storage_, panel_;
  PointTile tiles_[kGroupTiles];
  int count_ = 0, basis_ = 0, one_ = 0;  // tiles, basis functions, and the constant among those
  Ranges ranges_;
  Screen screen_;
  Buffer<float> means_, centers_, radii_;  // of each basis function over the group, zero-padded
  Buffer<float> coefficients_, spare_;
  Layer layer_{};  // in coefficients_; the rows of units that are assumed on are negated
  std::vector<float> bounds_;  // of its units over the group
  std::vector<std::vector<float>>
      gains_;  // of each hidden unit: its largest weight in the next layer
  std::vector<int32_t> on_, reaching_, deviating_, place_in_basis_;
};

// Runs body(collapse) on each group that collapses, and returns the tiles of the others.
// `make_body()` gives each thread its own.
template <class MakeBody>
std::vector<int32_t> collapse_groups(int threads, const Stack& stack, int64_t cloud, const float* x,
                                     const ListedRows& listed, LastShares last_shares,
                                     MakeBody&& make_body) {
  const int64_t groups = ceil_div(listed.tiles(), kGroupTiles), step = scattering_step(groups);
  std::vector<char> collapsed(groups, false);
  if (Collapse::may_pay(stack, listed, last_shares)) {
    parallel_workers(threads, groups, [&](Tasks& tasks) {
      Collapse collapse(stack, cloud, last_shares);
      auto body = make_body();
      for (int64_t task; tasks.take(task);) {
        const int64_t group = task * step % groups;
        if ((collapsed[group] = collapse.run_hidden(x, listed, group))) body(collapse);
      }
    });
  }
  std::vector<int32_t> left;
  for (int64_t tile = 0; tile < listed.tiles(); ++tile) {
    if (!collapsed[tile / kGroupTiles]) left.push_back(int32_t(tile));
  }
  return left;
}

}  // namespace pointops
