// Normals: each thread of the neighbour search (search.h) fits a plane to the list in its
// registers, so no neighbour list is written.
#include "cuda/normals.h"

namespace pointops {

template <class T>
void search_normals(const Context& context, const SearchJob<T>& job,
                    const NormalWriter<T>& writer) {
  search_all(context, job, writer);
}

template void search_normals(const Context&, const SearchJob<float>&, const NormalWriter<float>&);
template void search_normals(const Context&, const SearchJob<double>&, const NormalWriter<double>&);

void estimate_normals(const Context& context, const Tensor& points, const Tensor& offsets,
                      int64_t k, const Tensor& viewpoints, const Tensor& normals) {
  const Clouds clouds = clouds_of(points, offsets);
  dispatch<float, double>(points, [&](auto real) {
    using T = decltype(real);
    const Tree<T> tree = build_tree(context, sort_points<T>(context, points, clouds));
    search_normals<T>(context, {tree, tree, nullptr, list_length(k, points)},
                      {points.as<T>(), points.size(2), clouds, viewpoints.as<T>(),
                       viewpoints.batch_stride(), normals.as<T>()});
  });
}
POINTOPS_BIND(estimate_normals);

}  // namespace pointops
