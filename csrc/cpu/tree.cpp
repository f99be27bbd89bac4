#include "cpu/tree.h"

#include <numeric>

#include "cpu/radix_sort.h"

namespace pointops {
namespace {

// Testing a box costs about as much as ten points, so leaves are not made smaller.
constexpr int32_t kLeafPoints = 32;
constexpr int kSubtreesPerThread = 8;  // their sizes vary, so each thread needs several

}  // namespace

template <class T>
Tree<T>::Tree(int threads, const T* rows, int64_t count, int64_t stride)
    : points_(count), unsorted_points_(count), codes_(count), unsorted_codes_(count) {
  const Parts parts(threads, count, kElementGrain);
  std::vector<int32_t> starts(parts.count + 1);
  parallel_parts(threads, parts, [&](int64_t part, int64_t begin, int64_t end) {
    int32_t present = 0;
    for (int64_t row = begin; row < end; ++row)
      present += is_present(load_xyz(rows + row * stride));
    starts[part + 1] = present;
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  parallel_parts(threads, parts, [&](int64_t part, int64_t begin, int64_t end) {
    Point* next = &points_[starts[part]];
    for (int64_t row = begin; row < end; ++row) {
      const Xyz<T> xyz = load_xyz(rows + row * stride);
      if (is_present(xyz)) *next++ = {xyz, int32_t(row)};
    }
  });
  root_.end = starts.back();
  sort(threads, 0, size());

  // The top of the tree is split here, and the subtrees below it are grown in parallel.
  const int64_t subtree_points =
      std::max(size() / (kSubtreesPerThread * threads), 64 * kLeafPoints);
  std::vector<Node*> open{&root_}, inner, roots;
  while (!open.empty()) {
    Node& node = *open.back();
    open.pop_back();
    if (node.end - node.begin <= subtree_points) {
      roots.push_back(&node);
    } else {
      split(threads, node, top_);
      inner.push_back(&node);
      open.insert(open.end(), {node.children, node.children + 1});
    }
  }
  subtrees_.resize(roots.size());
  parallel_for(threads, roots.size(), [&](int64_t i) { grow(*roots[i], subtrees_[i]); });
  std::for_each(inner.rbegin(), inner.rend(), [](Node* node) { enclose_children(*node); });
  unsorted_points_ = Buffer<Point>();
  codes_ = Buffer<uint64_t>();
  unsorted_codes_ = Buffer<uint64_t>();
}

template <class T>
void Tree<T>::sort(int threads, int32_t begin, int32_t end) {
  Point *points = &points_[begin], *unsorted = &unsorted_points_[begin];
  uint64_t *codes = &codes_[begin], *unsorted_codes = &unsorted_codes_[begin];
  const Parts parts(threads, end - begin, kElementGrain);
  std::vector<Box<T>> boxes(parts.count);
  parallel_parts(threads, parts, [&](int64_t part, int64_t first, int64_t last) {
    Box<T> box;
    for (int64_t i = first; i < last; ++i) box.include((unsorted[i] = points[i]).xyz);
    boxes[part] = box;
  });
  for (const Box<T>& box : boxes) boxes[0].include(box);
  const MortonGrid<T> grid(boxes[0]);
  parallel_parts(threads, parts, [=](int64_t, int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i)
      unsorted_codes[i] = uint64_t(grid.code(points[i].xyz)) << 32 | i;
  });
  sort_by_code(threads, unsorted_codes, parts.size, codes);
  // If even this grid cannot tell the points apart, their positions serve as codes.
  const bool identical = parts.size > 0 && (codes[0] ^ codes[parts.size - 1]) >> 32 == 0;
  parallel_parts(threads, parts, [=](int64_t, int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      points[i] = unsorted[uint32_t(codes[i])];
      if (identical) codes[i] <<= 32;
    }
  });
}

template <class T>
void Tree<T>::split(int threads, Node& node, Arena& arena) {
  const auto differing = [&] { return (codes_[node.begin] ^ codes_[node.end - 1]) >> 32; };
  if (!differing()) sort(threads, node.begin, node.end);
  const uint64_t bit = uint64_t(1) << (32 + highest_bit(differing()));
  const uint64_t* second = std::partition_point(&codes_[node.begin], &codes_[node.end],
                                                [bit](uint64_t code) { return !(code & bit); });
  node.children = arena.emplace_back().data();
  node.children[0].begin = node.begin;
  node.children[0].end = node.children[1].begin = int32_t(second - codes_.data());
  node.children[1].end = node.end;
}

template <class T>
void Tree<T>::grow(Node& node, Arena& arena) {
  if (node.end - node.begin > kLeafPoints) {
    split(1, node, arena);
    grow(node.children[0], arena);
    grow(node.children[1], arena);
    return enclose_children(node);
  }
  Box<T> box;
  int32_t lowest_index = INT32_MAX;
  for (int32_t i = node.begin; i < node.end; ++i) {
    box.include(points_[i].xyz);
    lowest_index = std::min(lowest_index, points_[i].index);
  }
  node.box = box;
  node.lowest_index = lowest_index;
}

template <class T>
void Tree<T>::enclose_children(Node& node) {
  node.box = node.children[0].box;
  node.box.include(node.children[1].box);
  node.lowest_index = std::min(node.children[0].lowest_index, node.children[1].lowest_index);
}

template class Tree<float>;
template class Tree<double>;

}  // namespace pointops
