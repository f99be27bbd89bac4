// Exact k-nearest-neighbour search. A warp takes 32 adjacent queries, one per lane, with their
// lists in registers. It first scans the leaves around each query's own place in the order, which
// gives every lane a near-final k-th distance. It then walks the tree as one, without a stack, and
// skips a box only if no lane could take a point from it. All lanes read the same box or point at a
// time. A leaf comes from global memory in one coalesced load, and is then read from shared memory.
#pragma once

#include "core/morton.h"
#include "cuda/nearest.h"
#include "cuda/tree.h"

namespace pointops {

template <class T>
struct SearchJob {
  Tree<T> tree;
  OrderedPoints<T> queries;  // the tree's own points, or others sorted by sort_points
  const bool* pending;       // which queries to answer; null for all
  int k;
};

// No point in the node ranks before this. A node past the end of its level is empty.
template <class T>
POINTOPS_DEVICE Key<T> nearest_key(const Tree<T>& tree, int level, uint32_t node,
                                   const Xyz<T>& query) {
  const int32_t at = tree.level_begin[level] + int32_t(node);
  const TreeNode<T> box = at < tree.level_begin[level + 1] ? tree.nodes[at] : TreeNode<T>();
  return Key<T>::of(box.box.squared_distance_to(query), box.lowest_index);
}

// Whether the node holds any of the positions from `begin` up to `end`.
POINTOPS_DEVICE bool overlaps(int level, uint32_t node, int32_t begin, int32_t end) {
  const int shift = kLeafBits + kBranchBits * level;
  return begin < end && uint32_t(begin) >> shift <= node && node <= uint32_t(end - 1) >> shift;
}

// Orders siblings by their keys' distances, roughly, and ends in the child's number.
template <class T>
POINTOPS_DEVICE uint32_t sibling_rank(Key<T> nearest, uint32_t child) {
  return bit_cast<uint32_t>(float(nearest.squared_distance())) / kBranches * kBranches + child;
}

// consume(cloud, query, list) is called for each query. An absent one finds no neighbour.
template <class T, class List, class Consume>
struct Search {
  static constexpr int kThreads = 128, kBlocksPerSm = 1;
  static constexpr int kSharedBytes = kThreads * sizeof(TreePoint<T>);  // a leaf for each warp
  SearchJob<T> job;
  Key<T>* heaps;
  Consume consume;

  struct Lane {
    Xyz<T> query;
    int32_t begin, end;             // the positions that it may take points from
    int32_t first_home, last_home;  // the leaves that it scans first
  };

  POINTOPS_DEVICE void operator()() const {
    const int64_t threads = gpu::block_count() * kThreads;
    const int64_t thread = gpu::block_index() * kThreads + gpu::thread_index();
    if constexpr (std::is_same_v<List, HeapList<T>>) {
      for (int64_t position = thread; position - gpu::lane_index() < job.queries.clouds.rows;
           position += threads) {
        answer(position, heaps + thread, threads);
      }
    } else {
      answer(thread, nullptr, 0);  // in a loop, work would be hoisted into scarce registers
    }
  }

  POINTOPS_DEVICE void answer(int64_t position, Key<T>* heap, int64_t heap_stride) const {
    const int64_t last = job.queries.clouds.rows - 1;
    const bool asked = position <= last && (!job.pending || job.pending[position]);
    if (!gpu::any_lane(asked)) return;
    const TreePoint<T> query = job.queries.points[smaller(position, last)];
    const int64_t cloud = job.queries.clouds.cloud_of(smaller(position, last));
    const Lane lane = place(query.xyz, cloud, position, asked && is_present(query.xyz));
    List list(job.k, heap, heap_stride);
    scan_homes(lane, list);
    walk(lane, list);
    if (asked) consume(cloud, query, list);
  }

  POINTOPS_DEVICE Lane place(const Xyz<T>& query, int64_t cloud, int64_t position,
                             bool active) const {
    const int64_t begin = job.tree.clouds.begin(cloud), end = job.tree.clouds.begin(cloud + 1);
    if (!active || begin == end) return {query, 0, 0, 0, -1};
    if (job.queries.points != job.tree.points) {
      position = begin;
      for (int64_t high = end - 1; position < high;) {
        const int64_t middle = (position + high) / 2;
        const Xyz<T> point = job.tree.points[middle].xyz;
        if (is_present(point) && compare_in_morton_order(point, query) < 0) {
          position = middle + 1;
        } else {
          high = middle;
        }
      }
    }
    return {query, int32_t(begin), int32_t(end),
            int32_t(larger(position - job.k, begin) >> kLeafBits),
            int32_t(smaller(position + job.k, end - 1) >> kLeafBits)};
  }

  POINTOPS_DEVICE void scan_homes(const Lane& lane, List& list) const {
    for (int32_t leaf = -1;;) {
      leaf = gpu::warp_min(leaf < lane.last_home ? larger(leaf + 1, lane.first_home) : INT32_MAX);
      if (leaf == INT32_MAX) return;
      scan(leaf, lane, list);
    }
  }

  // Depth first. Siblings are taken in a circle that starts at the nearest, so a lane that its
  // homes left with a poor limit soon finds a good one. `starts` holds each level's first sibling.
  POINTOPS_DEVICE void walk(const Lane& lane, List& list) const {
    constexpr uint32_t kSibling = kBranches - 1;
    int level = job.tree.levels;  // of the imaginary root
    uint32_t node = 0, starts = 0;
    for (uint32_t wanting = gpu::ballot(lane.begin < lane.end);;) {
      if (wanting && level > 0) {
        const uint32_t first = nearest_child(--level, node, lane.query, highest_bit(wanting));
        node = node * kBranches + first;
        starts = starts * kBranches + first;
      } else {
        const bool is_home = lane.first_home <= int32_t(node) && int32_t(node) <= lane.last_home;
        if (wanting && !gpu::any_lane(is_home)) scan(node, lane, list);
        for (; level < job.tree.levels && (node + 1 - starts) % kBranches == 0; ++level) {
          node /= kBranches, starts /= kBranches;
        }
        if (level == job.tree.levels) return;
        node = (node & ~kSibling) | ((node + 1) & kSibling);
      }
      wanting = gpu::ballot(overlaps(level, node, lane.begin, lane.end) &&
                            nearest_key(job.tree, level, node, lane.query) < list.limit());
    }
  }

  // For the query of lane `leader`; each lane tests one child. Of equally near ones it is the
  // first.
  POINTOPS_DEVICE uint32_t nearest_child(int level, uint32_t parent, const Xyz<T>& query,
                                         int leader) const {
    const uint32_t child = gpu::lane_index() % kBranches;
    const Xyz<T> led{gpu::from_lane(query.x, leader), gpu::from_lane(query.y, leader),
                     gpu::from_lane(query.z, leader)};
    const Key<T> nearest = nearest_key(job.tree, level, parent * kBranches + child, led);
    return gpu::warp_min(sibling_rank(nearest, child)) % kBranches;
  }

  POINTOPS_DEVICE void scan(int32_t leaf, const Lane& lane, List& list) const {
    const int32_t first = leaf * kLeafPoints;
    const int32_t end = smaller(first + kLeafPoints, int32_t(job.tree.clouds.rows));
    auto* staged =
        reinterpret_cast<TreePoint<T>*>(gpu::shared_memory()) + gpu::warp_index() * kLeafPoints;
    staged[gpu::lane_index()] = job.tree.points[smaller(first + gpu::lane_index(), end - 1)];
    gpu::warp_barrier();
    for (int32_t i = first; i < end; ++i) {
      const TreePoint<T> point = staged[i - first];
      const Key<T> key = Key<T>::of(squared_distance(lane.query, point.xyz), point.index);
      if (lane.begin <= i && i < lane.end) list.offer(key);
    }
    gpu::warp_barrier();  // before the next leaf replaces it
  }
};

template <class T, class Consume>
void search_all(const Context& context, const SearchJob<T>& job, const Consume& consume) {
  using HeapSearch = Search<T, HeapList<T>, Consume>;
  int64_t blocks = ceil_div(job.queries.clouds.rows, HeapSearch::kThreads);
  if (job.k <= kMostInRegisters) {
    return with_register_list<T>(job.k, [&](auto* list) {
      using List = std::remove_pointer_t<decltype(list)>;
      gpu::launch(context, Search<T, List, Consume>{job, nullptr, consume}, blocks,
                  HeapSearch::kSharedBytes);
    });
  }
  constexpr int64_t kHeapKeys = 1 << 25;  // bounds the scratch; blocks then take several turns
  blocks = smaller(blocks, ceil_div(kHeapKeys, int64_t(job.k) * HeapSearch::kThreads));
  Key<T>* heaps = gpu::scratch<Key<T>>(context, blocks * HeapSearch::kThreads * job.k);
  gpu::launch(context, HeapSearch{job, heaps, consume}, blocks, HeapSearch::kSharedBytes);
}

// No list needs to be longer than a cloud can be.
inline int list_length(int64_t k, const Tensor& rows) {
  return int(smaller(k, larger<int64_t>(rows.size(1), 1)));
}

}  // namespace pointops
