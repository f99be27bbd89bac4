// Exact k-nearest-neighbour search. Queries that are adjacent in Morton order go down the tree
// together, one per SIMD lane, and share each candidate. Boxes are opened nearest first, and a box
// is skipped only if no lane could take a point from it.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/nearest.h"
#include "cpu/parallel.h"
#include "cpu/tree.h"

namespace pointops {

// Up to one vector of queries. Spare lanes repeat the last.
template <class T>
struct Packet {
  const typename Tree<T>::Point* queries;
  int count;
  Xyz<Vec<T>> xyz;

  Packet(const typename Tree<T>::Point* queries, int count) : queries(queries), count(count) {
    for (int lane = 0; lane < Vec<T>::kLanes; ++lane) {
      const Xyz<T>& query = queries[std::min(lane, count - 1)].xyz;
      xyz.x.raw[lane] = query.x, xyz.y.raw[lane] = query.y, xyz.z.raw[lane] = query.z;
    }
  }
};

template <class T, int Block>
class Search {
 public:
  Search(const Tree<T>& tree, int k) : tree_(tree), nearest_(k) {}

  const Nearest<T, Block>& run(const Xyz<Vec<T>> queries) {
    nearest_.clear();
    queue_.clear();
    for (const Node* node = &tree_.root(); node;) {
      if (node->children) {
        Visit near = visit(node->children[0], queries), far = visit(node->children[1], queries);
        if (later(near, far)) std::swap(near, far);
        push(far);
        // Going straight down saves the queue's work, and is right while nothing queued is nearer.
        if (near.node && (queue_.empty() || !later(near, queue_.front()))) {
          node = near.node;
          continue;
        }
        push(near);
      } else {
        const auto* points = tree_.points() + node->begin;
        nearest_.offer(node->end - node->begin, [&](int i) {
          return std::pair(squared_distance(queries, convert<Vec<T>>(points[i].xyz)),
                           points[i].index);
        });
      }
      node = pop(queries);
    }
    nearest_.finish();
    return nearest_;
  }

 private:
  using Node = typename Tree<T>::Node;

  struct Visit {
    T squared_distance;  // to the nearest lane that wants the node
    int32_t lowest_index;
    const Node* node;  // null if no lane wants it
  };

  static constexpr auto later = [](const Visit& a, const Visit& b) {
    return (a.squared_distance > b.squared_distance) |
           ((a.squared_distance == b.squared_distance) & (a.lowest_index > b.lowest_index));
  };

  POINTOPS_INLINE Visit visit(const Node& node, const Xyz<Vec<T>>& queries) const {
    const Vec<T> distance = node.box.squared_distance_to(queries);
    const IntVec<T> wanted = nearest_.wants(distance, node.lowest_index);
    if (!any(wanted)) return {T(INFINITY), INT32_MAX, nullptr};
    return {smallest_lane(select(wanted, distance, Vec<T>(T(INFINITY)))), node.lowest_index, &node};
  }

  POINTOPS_INLINE void push(const Visit& visit) {
    if (!visit.node) return;
    queue_.push_back(visit);
    std::push_heap(queue_.begin(), queue_.end(), later);
  }

  // The nearest queued node that is still wanted, or null.
  POINTOPS_INLINE const Node* pop(const Xyz<Vec<T>>& queries) {
    const T reach = nearest_.reach();
    while (!queue_.empty() && queue_.front().squared_distance <= reach) {
      const Node* node = queue_.front().node;
      std::pop_heap(queue_.begin(), queue_.end(), later);
      queue_.pop_back();
      if (any(nearest_.wants(node->box.squared_distance_to(queries), node->lowest_index)))
        return node;
    }
    return nullptr;
  }

  const Tree<T>& tree_;
  Nearest<T, Block> nearest_;
  std::vector<Visit> queue_;
};

// Calls consume(packet, nearest) for every packet of queries. 1 <= k <= tree.size().
template <class T, class Consume>
void search_all(int threads, const Tree<T>& tree, const Tree<T>& queries, int k,
                Consume&& consume) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  constexpr int64_t kTaskQueries = 256;  // enough to share a neighbourhood's cache lines
  const auto search_with = [&](auto block) {
    parallel_workers(threads, ceil_div(queries.size(), kTaskQueries), [&](Tasks& tasks) {
      Search<T, decltype(block)::value> search(tree, k);
      for (int64_t task; tasks.take(task);) {
        const int64_t end = std::min<int64_t>((task + 1) * kTaskQueries, queries.size());
        for (int64_t first = task * kTaskQueries; first < end; first += kLanes) {
          const Packet<T> packet(queries.points() + first, std::min(kLanes, end - first));
          consume(packet, search.run(packet.xyz));
        }
      }
    });
  };
  k <= 8 ? search_with(std::integral_constant<int, 8>())
         : search_with(std::integral_constant<int, 16>());
}

}  // namespace pointops
