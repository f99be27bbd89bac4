// Normals: each packet of the neighbour search (search.h) goes straight into a plane fit, one query
// per lane, so no neighbour list is written. Neighbours are summed nearest first, which makes the
// result independent of how the search found them.
#include "cpu/normals.h"
#include "kernel.h"

namespace pointops {
namespace {

template <class T>
void cloud_normals(int threads, const T* rows, int64_t count, int64_t stride, int64_t k,
                   const Xyz<T>& viewpoint, T* normals) {
  const Tree<T> tree(threads, rows, count, stride);
  if (tree.size() < count) std::fill_n(normals, 3 * count, T(0));
  search_normals(threads, tree, tree, rows, stride, k, viewpoint,
                 [=](int64_t row) { return normals + 3 * row; });
}

}  // namespace

// viewpoints (clouds or 1, 3) T or None; normals (B, N, 3) T.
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
POINTOPS_BIND(estimate_normals);

}  // namespace pointops
