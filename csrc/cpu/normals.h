// From neighbour lists in SIMD lanes to normals, shared by estimate_normals and rgbd_to_cloud.
#pragma once

#include "core/plane.h"
#include "cpu/search.h"

namespace pointops {

// Neighbours are summed nearest first, so the result does not depend on how they were found.
// point_at(lane, index) gives a neighbour; lanes that are not `finished` read index 0.
template <class T, class Nearest, class PointAt>
POINTOPS_INLINE Xyz<Vec<T>> fit_normals(const Xyz<Vec<T>>& queries, const Nearest& nearest,
                                        int count, IntVec<T> finished, const Xyz<T>& viewpoint,
                                        PointAt point_at) {
  PlaneFit<T, Vec<T>> fit{queries};
  for (int rank = 0; rank < count; ++rank) {
    const IntVec<T> indices = nearest[rank].index() & finished;
    Xyz<Vec<T>> neighbors;
    POINTOPS_UNROLL
    for (int lane = 0; lane < Vec<T>::kLanes; ++lane) {
      const Xyz<T> point = point_at(lane, int64_t(indices[lane]));
      neighbors.x.raw[lane] = point.x, neighbors.y.raw[lane] = point.y,
      neighbors.z.raw[lane] = point.z;
    }
    fit.add(neighbors);
  }
  return fit.normal(count, convert<Vec<T>>(viewpoint));
}

template <class T>
POINTOPS_INLINE void store_lane(const Xyz<Vec<T>>& xyz, int lane, T* row) {
  store_xyz<T>({xyz.x[lane], xyz.y[lane], xyz.z[lane]}, row);
}

// `tree` was built from `rows`. A query's normal goes to place_of(its index).
template <class T, class PlaceOf>
void search_normals(int threads, const Tree<T>& tree, const Tree<T>& queries, const T* rows,
                    int64_t stride, int64_t k, const Xyz<T>& viewpoint, PlaceOf place_of) {
  const int found = int(std::min<int64_t>(k, tree.size()));
  if (found == 0) return;
  search_all(threads, tree, queries, found, [&](const Packet<T>& packet, const auto& nearest) {
    const Xyz<Vec<T>> normals =
        fit_normals(packet.xyz, nearest, found, IntVec<T>(-1), viewpoint,
                    [=](int, int64_t row) { return load_xyz(rows + row * stride); });
    for (int lane = 0; lane < packet.count; ++lane)
      store_lane(normals, lane, place_of(packet.queries[lane].index));
  });
}

}  // namespace pointops
