// Exact k-nearest-neighbour search for a few scattered queries, with a whole warp for each. In
// search.h a warp would visit every leaf that any of its queries needs, a point at a time. Here the
// lanes test a node's children, or a leaf's points, all at once, and each holds one neighbour.
#pragma once

#include "cuda/search.h"

namespace pointops {

// Positions in a tree, in any order. The count stays on the device, and may exceed the capacity.
struct LoneQueries {
  int32_t *positions, *count;
  int32_t capacity;

  // False if there is no room.
  POINTOPS_DEVICE bool add(int32_t position) const {
    const int32_t place = gpu::atomic_add(count, 1);
    if (place < capacity) positions[place] = position;
    return place < capacity;
  }
};

// A sorted list whose i-th key is in lane i. Every call needs the whole warp.
template <class T>
class WarpList {
 public:
  POINTOPS_DEVICE explicit WarpList(int k) : k_(k), held_(none()), limit_(none()) {}

  POINTOPS_DEVICE Key<T> limit() const { return limit_; }

  // Each lane offers a key of its own.
  POINTOPS_DEVICE void offer(Key<T> own) {
    const int lane = gpu::lane_index();
    while (const uint32_t wanted = gpu::ballot(own < limit_)) {
      const int giver = highest_bit(wanted);
      const Key<T> key = from_lane(own, giver), previous = from_lane(held_, larger(lane - 1, 0));
      if (lane == giver) own = none();
      if (key < held_) held_ = lane > 0 && key < previous ? previous : key;
      limit_ = from_lane(held_, k_ - 1);
    }
  }

  // visit(rank, key), nearest first, in every lane.
  template <class Visit>
  POINTOPS_DEVICE void finish(Visit visit) const {
    for (int rank = 0; rank < k_; ++rank) visit(rank, from_lane(held_, rank));
  }

 private:
  POINTOPS_DEVICE static Key<T> none() { return Key<T>::of(T(INFINITY), kNoNeighbor); }

  POINTOPS_DEVICE static Key<T> from_lane(Key<T> key, int lane) {
    return Key<T>::of(gpu::from_lane(key.squared_distance(), lane),
                      gpu::from_lane(key.index(), lane));
  }

  int k_;
  Key<T> held_, limit_;
};

// The queries are present points of the tree, whose clouds are whole leaves; k <= 32. Every lane
// calls consume(cloud, query, list), with the same values.
template <class T, class Consume>
struct LoneSearch {
  static constexpr int kThreads = 128, kBlocksPerSm = 1, kWarps = kThreads / gpu::kWarp;
  Tree<T> tree;
  LoneQueries queries;
  int k;
  Consume consume;

  POINTOPS_DEVICE void operator()() const {
    const int64_t count = smaller(*queries.count, queries.capacity);
    for (int64_t i = gpu::block_index() * kWarps + gpu::warp_index(); i < count;
         i += gpu::block_count() * kWarps) {
      const TreePoint<T> query = tree.points[queries.positions[i]];
      const int64_t cloud = tree.clouds.cloud_of(queries.positions[i]);
      consume(cloud, query, search(query.xyz, cloud));
    }
  }

  // Depth first, and of siblings the nearest first. A lane watches one child at every level.
  POINTOPS_DEVICE WarpList<T> search(const Xyz<T>& query, int64_t cloud) const {
    constexpr uint32_t kNoChild = UINT32_MAX;
    const int32_t begin = int32_t(tree.clouds.begin(cloud)),
                  end = int32_t(tree.clouds.begin(cloud + 1));
    const uint32_t child = gpu::lane_index() % kBranches;
    WarpList<T> list(k);
    uint32_t parent = 0, visited = 0;  // a bit for each level
    for (int level = tree.levels - 1; level < tree.levels;) {
      const uint32_t node = parent * kBranches + child;
      const Key<T> nearest = nearest_key(tree, level, node, query);
      const bool wanted =
          !(visited >> level & 1) && overlaps(level, node, begin, end) && nearest < list.limit();
      const uint32_t rank = gpu::warp_min(wanted ? sibling_rank(nearest, child) : kNoChild);
      if (rank == kNoChild) {
        visited &= ~(1u << level);
        parent /= kBranches, ++level;
        continue;
      }
      const uint32_t chosen = parent * kBranches + rank % kBranches;
      if (node == chosen) visited |= 1u << level;
      if (level > 0) {
        parent = chosen, --level;
      } else {
        const TreePoint<T> point = tree.points[chosen * kLeafPoints + gpu::lane_index()];
        list.offer(Key<T>::of(squared_distance(query, point.xyz), point.index));
      }
    }
    return list;
  }
};

template <class T, class Consume>
void search_lone(const Context& context, const Tree<T>& tree, const LoneQueries& queries, int k,
                 const Consume& consume) {
  using Kernel = LoneSearch<T, Consume>;
  constexpr int64_t kMostBlocks = 2048;  // fills a card; more would only start and find no query
  gpu::launch(context, Kernel{tree, queries, k, consume},
              smaller(ceil_div(queries.capacity, Kernel::kWarps), kMostBlocks));
}

}  // namespace pointops
