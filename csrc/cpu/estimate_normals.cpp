// Normals: each packet of the neighbour search (search.h) goes straight into a plane fit, one query
// per lane, so no neighbour list is written. Neighbours are summed nearest first, which makes the
// result independent of how the search found them.
#include "core/plane.h"
#include "cpu/search.h"
#include "ops.h"

namespace pointops {
namespace {

template <class T>
POINTOPS_INLINE Xyz<Vec<T>> gather_xyz(const T* rows, int64_t stride, IntVec<T> indices) {
  Xyz<Vec<T>> xyz;
  POINTOPS_UNROLL
  for (int lane = 0; lane < Vec<T>::kLanes; ++lane) {
    const T* row = rows + indices[lane] * stride;
    xyz.x.raw[lane] = row[0], xyz.y.raw[lane] = row[1], xyz.z.raw[lane] = row[2];
  }
  return xyz;
}

template <class T>
void cloud_normals(int threads, const T* rows, int64_t count, int64_t stride, int64_t k,
                   const Xyz<T>& viewpoint, T* normals) {
  const Tree<T> tree(threads, rows, count, stride);
  if (tree.size() < count) std::fill_n(normals, 3 * count, T(0));
  const int found = int(std::min<int64_t>(k, tree.size()));
  if (found == 0) return;
  search_all(threads, tree, tree, found, [&](const Packet<T>& packet, const auto& nearest) {
    PlaneFit<T, Vec<T>> fit{packet.xyz};
    for (int rank = 0; rank < found; ++rank) {
      fit.add(gather_xyz(rows, stride, nearest[rank].index()));
    }
    const Xyz<Vec<T>> normal = fit.normal(found, convert<Vec<T>>(viewpoint));
    for (int lane = 0; lane < packet.count; ++lane) {
      store_xyz({normal.x[lane], normal.y[lane], normal.z[lane]},
                normals + 3 * int64_t(packet.queries[lane].index));
    }
  });
}

}  // namespace

void estimate_normals(const Context& context, const Tensor& points, const Tensor& offsets,
                      int64_t k, const Tensor& viewpoints, const Tensor& normals) {
  const Clouds clouds = clouds_of(points, offsets);
  const int64_t stride = points.size(2);
  dispatch<float, double>(points, [&](auto real) {
    using T = decltype(real);
    prefer_huge_pages(normals.data, normals.elements() * sizeof(T));
    parallel_clouds(context.threads, clouds, [&](int64_t cloud, int threads) {
      const int64_t first = clouds.begin(cloud);
      const Xyz<T> viewpoint =
          viewpoints ? load_xyz(viewpoints.as<T>() + cloud * viewpoints.batch_stride()) : Xyz<T>{};
      cloud_normals(threads, points.as<T>() + first * stride, clouds.size(cloud), stride, k,
                    viewpoint, normals.as<T>() + 3 * first);
    });
  });
}

}  // namespace pointops
