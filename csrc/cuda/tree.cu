// The points are sorted by comparing their coordinates' bits (core/morton.h) rather than by codes
// on a grid. An outlier then costs nothing, and the host never needs to see a bounding box.
#include "core/morton.h"
#include "cuda/sort.h"
#include "cuda/tree.h"

namespace pointops {
namespace {

template <class T>
struct SortItem {
  Xyz<T> xyz;
  int32_t index;
  uint32_t group;  // twice the cloud, plus one if the point is absent
};

struct MortonLess {
  template <class T>
  POINTOPS_DEVICE bool operator()(const SortItem<T>& a, const SortItem<T>& b) const {
    if (a.group != b.group) return a.group < b.group;
    const int order = compare_in_morton_order(a.xyz, b.xyz);
    return order ? order < 0 : a.index < b.index;
  }
};

}  // namespace

template <class T>
OrderedPoints<T> sort_points(const Context& context, const Tensor& rows, const Clouds& clouds) {
  const int32_t count = gpu::checked_rows(clouds.rows);
  const T* data = rows.as<T>();
  const int64_t stride = rows.size(2);
  auto* items = gpu::scratch<SortItem<T>>(context, count);
  auto* points = gpu::scratch<TreePoint<T>>(context, count);
  const Clouds division = clouds;
  gpu::for_each(context, count, [=] POINTOPS_LAMBDA(int64_t row) {
    const int64_t cloud = division.cloud_of(row);
    const Xyz<T> xyz = load_xyz(data + row * stride);
    const bool present = is_present(xyz);
    items[row] = {present ? xyz : Xyz<T>{}, int32_t(row - division.begin(cloud)),
                  uint32_t(2 * cloud + !present)};
  });
  if (count > 0) gpu::sort(context, items, count, MortonLess());
  gpu::for_each(context, count, [=] POINTOPS_LAMBDA(int64_t i) {
    points[i] = {items[i].group % 2 ? Xyz<T>{T(NAN), T(NAN), T(NAN)} : items[i].xyz,
                 items[i].index};
  });
  return {points, clouds};
}

template <class T>
Tree<T> build_tree(const Context& context, const OrderedPoints<T>& ordered) {
  Tree<T> tree{ordered};
  const int64_t count = gpu::checked_rows(ordered.clouds.rows);
  for (int64_t size = ceil_div(count, kLeafPoints);; size = ceil_div(size, kBranches)) {
    tree.level_begin[tree.levels + 1] = tree.level_begin[tree.levels] + int32_t(size);
    ++tree.levels;
    if (size <= kBranches) break;
  }
  auto* nodes = gpu::scratch<TreeNode<T>>(context, tree.level_begin[tree.levels]);
  tree.nodes = nodes;

  const TreePoint<T>* points = ordered.points;
  gpu::for_each(context, tree.level_begin[1], [=] POINTOPS_LAMBDA(int64_t leaf) {
    TreeNode<T> node;
    for (int64_t i = leaf * kLeafPoints; i < smaller((leaf + 1) * kLeafPoints, count); ++i) {
      const TreePoint<T> point = points[i];
      if (point.xyz.x != point.xyz.x) continue;
      node.box.include(point.xyz);
      node.lowest_index = smaller(node.lowest_index, point.index);
    }
    nodes[leaf] = node;
  });
  for (int level = 1; level < tree.levels; ++level) {
    const int64_t below = tree.level_begin[level - 1], first = tree.level_begin[level];
    gpu::for_each(context, tree.level_begin[level + 1] - first, [=] POINTOPS_LAMBDA(int64_t i) {
      TreeNode<T> node;
      for (int64_t child = below + i * kBranches;
           child < smaller(below + (i + 1) * kBranches, first); ++child) {
        node.box.include(nodes[child].box);
        node.lowest_index = smaller(node.lowest_index, nodes[child].lowest_index);
      }
      nodes[first + i] = node;
    });
  }
  return tree;
}

template OrderedPoints<float> sort_points(const Context&, const Tensor&, const Clouds&);
template OrderedPoints<double> sort_points(const Context&, const Tensor&, const Clouds&);
template Tree<float> build_tree(const Context&, const OrderedPoints<float>&);
template Tree<double> build_tree(const Context&, const OrderedPoints<double>&);

}  // namespace pointops
