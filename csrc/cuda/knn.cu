// k nearest neighbours: one tree over all clouds (tree.h), searched by warps (search.h). Each
// thread writes its list to its query's own row.
#include "cuda/search.h"

namespace pointops {
namespace {

template <class T>
struct WriteLists {
  Clouds clouds, query_clouds;
  int64_t k, listed;
  T* distances;
  int64_t* indices;

  template <class List>
  POINTOPS_DEVICE void operator()(int64_t cloud, const TreePoint<T>& query,
                                  const List& list) const {
    const int64_t first = (query_clouds.begin(cloud) + query.index) * k;
    const int64_t first_index = clouds.offsets ? clouds.begin(cloud) : 0;
    list.finish([&](int rank, Key<T> key) {
      distances[first + rank] = sqrt(key.squared_distance());
      indices[first + rank] = key.index() == kNoNeighbor ? -1 : first_index + key.index();
    });
    for (int64_t rank = listed; rank < k; ++rank)
      distances[first + rank] = T(INFINITY), indices[first + rank] = -1;
  }
};

}  // namespace

void knn(const Context& context, const Tensor& points, const Tensor& offsets, const Tensor& queries,
         const Tensor& query_offsets, const Tensor& distances, const Tensor& indices) {
  const Clouds clouds = clouds_of(points, offsets);
  const int64_t k = indices.size(2);
  dispatch<float, double>(points, [&](auto real) {
    using T = decltype(real);
    const Tree<T> tree = build_tree(context, sort_points<T>(context, points, clouds));
    OrderedPoints<T> asking = tree;
    if (queries) asking = sort_points<T>(context, queries, clouds_of(queries, query_offsets));
    const SearchJob<T> job{tree, asking, nullptr, list_length(k, points)};
    search_all(
        context, job,
        WriteLists<T>{clouds, asking.clouds, k, job.k, distances.as<T>(), indices.as<int64_t>()});
  });
}
POINTOPS_BIND(knn);

}  // namespace pointops
