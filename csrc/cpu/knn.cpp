// k nearest neighbours: a tree for each cloud (tree.h), searched in packets (search.h). Each
// packet's lists are turned from lanes into rows and written to the queries' own positions.
#include <optional>

#include "cpu/search.h"
#include "kernel.h"

namespace pointops {
namespace {

template <class T>
struct Lists {
  T* distances;
  int64_t* indices;
  int64_t k;

  void pad(int64_t row, int64_t from) const {
    std::fill(distances + row * k + from, distances + (row + 1) * k, T(INFINITY));
    std::fill(indices + row * k + from, indices + (row + 1) * k, -1);
  }

  template <class Nearest>
  void write(const Packet<T>& packet, const Nearest& nearest, int found,
             int64_t first_index) const {
    constexpr int kRanks = 16;  // a cache line of float distances
    for (int first = 0; first < found; first += kRanks) {
      const int count = std::min(kRanks, found - first);
      Vec<T> distance[kRanks];
      IntVec<T> index[kRanks];
      for (int i = 0; i < count; ++i) {
        distance[i] = sqrt(nearest[first + i].squared_distance());
        index[i] = nearest[first + i].index();
      }
      for (int lane = 0; lane < packet.count; ++lane) {
        const int64_t at = packet.queries[lane].index * k + first;
        for (int i = 0; i < count; ++i) distances[at + i] = distance[i][lane];
        for (int i = 0; i < count; ++i) indices[at + i] = first_index + index[i][lane];
      }
    }
  }
};

}  // namespace

// With no queries the points are the queries. distances (B, M, k) T; indices (B, M, k) int64.
void knn(const Context& context, const Tensor& points, const Tensor& offsets, const Tensor& queries,
         const Tensor& query_offsets, const Tensor& distances, const Tensor& indices) {
  const Tensor& asking = queries ? queries : points;
  const Clouds clouds = clouds_of(points, offsets);
  const Clouds query_clouds = queries ? clouds_of(queries, query_offsets) : clouds;
  const int64_t k = indices.size(2), stride = points.size(2), query_stride = asking.size(2);
  dispatch<float, double>(points, [&](auto real) {
    using T = decltype(real);
    prefer_huge_pages(distances.data, distances.elements() * sizeof(T));
    prefer_huge_pages(indices.data, indices.elements() * sizeof(int64_t));
    parallel_clouds(context.threads, query_clouds, [&](int64_t cloud, int threads) {
      const int64_t first = query_clouds.begin(cloud), count = query_clouds.size(cloud);
      if (count == 0) return;
      const T* query_rows = asking.as<T>() + first * query_stride;
      const Lists<T> lists{distances.as<T>() + first * k, indices.as<int64_t>() + first * k, k};
      const Tree<T> tree(threads, points.as<T>() + clouds.begin(cloud) * stride, clouds.size(cloud),
                         stride);
      std::optional<Tree<T>> query_tree;
      if (queries) query_tree.emplace(threads, query_rows, count, query_stride);
      const Tree<T>& ordered = queries ? *query_tree : tree;

      const int found = int(std::min<int64_t>(k, tree.size()));
      if (found < k || ordered.size() < count) {
        parallel_rows(threads, count, 1, [&](int64_t row) {
          lists.pad(row, is_present(load_xyz(query_rows + row * query_stride)) ? found : 0);
        });
      }
      if (found == 0) return;
      const int64_t first_index = offsets ? clouds.begin(cloud) : 0;
      search_all(threads, tree, ordered, found, [&](const Packet<T>& packet, const auto& nearest) {
        lists.write(packet, nearest, found, first_index);
      });
    });
  });
}
POINTOPS_BIND(knn);

}  // namespace pointops
