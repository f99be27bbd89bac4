// A tree of boxes over the points of all clouds, in global memory. It is implicit: leaf i holds
// points 32 i to 32 i + 31, and node i of a level covers nodes 8 i to 8 i + 7 of the level below.
// Any order of points gives exact answers; one that keeps neighbours together gives them quickly.
#pragma once

#include "core/xyz.h"
#include "cuda/grid.h"

namespace pointops {

constexpr int kLeafBits = 5;    // a leaf is a warp's worth of queries
constexpr int kBranchBits = 3;  // a wider node wastes box tests, and a narrower one adds levels
constexpr int kLeafPoints = 1 << kLeafBits, kBranches = 1 << kBranchBits;
constexpr int kMaxLevels = 9;  // enough for 2^31 points

template <class T>
struct alignas(16) TreePoint {
  Xyz<T> xyz;     // all NaN if the point is absent
  int32_t index;  // row within the cloud
};

template <class T>
struct alignas(16) TreeNode {
  Box<T> box;
  int32_t lowest_index = INT32_MAX;  // lets a search skip boxes that could only tie and lose
};

template <class T>
struct OrderedPoints {
  const TreePoint<T>* points;
  Clouds clouds;  // which positions belong to which cloud
};

template <class T>
struct Tree : OrderedPoints<T> {
  const TreeNode<T>* nodes;
  int levels;
  int32_t level_begin[kMaxLevels + 1];  // level 0 is the leaves
};

// Each cloud in Morton order, with its absent points last.
template <class T>
OrderedPoints<T> sort_points(const Context& context, const Tensor& rows, const Clouds& clouds);

template <class T>
Tree<T> build_tree(const Context& context, const OrderedPoints<T>& ordered);

}  // namespace pointops
