// From a finished neighbour list to a normal, shared by estimate_normals and rgbd_to_cloud.
#pragma once

#include "core/plane.h"
#include "cuda/search.h"

namespace pointops {

// Neighbours are summed nearest first, as on the CPU, so the normals have the same bits.
template <class T, class List, class PointAt>
POINTOPS_DEVICE Xyz<T> fit_normal(const Xyz<T>& query, const List& list, const Xyz<T>& viewpoint,
                                  PointAt point_at) {
  PlaneFit<T> fit{query};
  int count = 0;
  list.finish([&](int, Key<T> key) {
    if (key.index() == kNoNeighbor) return;
    fit.add(point_at(key.index()));
    ++count;
  });
  return fit.normal(count, viewpoint);
}

template <class T>
struct NormalWriter {
  const T* rows;
  int64_t stride;
  Clouds clouds;        // of `rows` and `normals`
  const T* viewpoints;  // or null
  int64_t viewpoint_stride;
  T* normals;

  template <class List>
  POINTOPS_DEVICE void operator()(int64_t cloud, const TreePoint<T>& query,
                                  const List& list) const {
    const int64_t first = clouds.begin(cloud);
    const Xyz<T> viewpoint =
        viewpoints ? load_xyz(viewpoints + cloud * viewpoint_stride) : Xyz<T>{};
    const auto point_at = [&](int32_t index) { return load_xyz(rows + (first + index) * stride); };
    store_xyz(fit_normal(query.xyz, list, viewpoint, point_at),
              normals + 3 * (first + query.index));
  }
};

// search_all with a NormalWriter, compiled once.
template <class T>
void search_normals(const Context& context, const SearchJob<T>& job, const NormalWriter<T>& writer);

}  // namespace pointops
