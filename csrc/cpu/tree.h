// A binary tree of boxes over one cloud's present points, which it holds in Morton order.
//
// A node splits where its points' codes first differ. Points that share a code are sorted again on
// a grid over their own box, so an outlier costs one more sort and not the resolution of all the
// rest. Identical points stay in index order and split in half.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "core/xyz.h"
#include "cpu/memory.h"

namespace pointops {

template <class T>
class Tree {
 public:
  struct Point {
    Xyz<T> xyz;
    int32_t index;  // row within the cloud
  };

  struct Node {
    Box<T> box;
    int32_t lowest_index;  // lets a search skip boxes that could only tie and lose
    int32_t begin, end;    // its points
    Node* children;        // a pair, or null in a leaf
  };

  Tree(int threads, const T* rows, int64_t count, int64_t stride);

  int32_t size() const { return root_.end; }
  const Point* points() const { return points_.data(); }
  const Node& root() const { return root_; }

 private:
  using Arena = std::deque<std::array<Node, 2>>;  // grows without moving its nodes

  void sort(int threads, int32_t begin, int32_t end);
  void split(int threads, Node& node, Arena& arena);
  void grow(Node& node, Arena& arena);
  static void enclose_children(Node& node);

  Buffer<Point> points_, unsorted_points_;
  Buffer<uint64_t> codes_, unsorted_codes_;  // code in the high half, position in the low
  Node root_{};
  Arena top_;
  std::vector<Arena> subtrees_;
};

}  // namespace pointops
