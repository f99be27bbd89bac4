// The maximum of each query's listed rows, a vector of channels at a time, so that no gathered
// (M, k, C) tensor exists. Backward, threads divide the receiving rows, so sums keep their order.
#include "core/neighbor_max.h"

#include "cpu/parallel.h"
#include "cpu/simd.h"
#include "kernel.h"

namespace pointops {
namespace {

constexpr int kLanes = Vec<float>::kLanes;

// As Neighborhoods::pool, for kLanes channels.
void pool_lanes(const Neighborhoods<float>& lists, int64_t cloud, int64_t query, int64_t channel) {
  Vec<float> best(0.f);
  Vec<int32_t> winner(-1);
  bool empty = true;
  for (int64_t i = query * lists.k; i < (query + 1) * lists.k; ++i) {
    const int64_t row = lists.indices[i];
    if (!lists.is_row(row)) continue;
    const auto value = Vec<float>::load(lists.at(cloud, row) + channel);
    const auto wins = empty ? Vec<int32_t>(-1) : ~(value <= best) & (best == best);
    best = select(wins, value, best);
    winner = select(wins, Vec<int32_t>(int32_t(row)), winner);
    empty = false;
  }
  best.store(lists.maxima + query * lists.width + channel);
  winner.store(lists.winners + query * lists.width + channel);
}

}  // namespace

// features (B, N, C) T; indices (B, M, k) int64 rows within a cloud, where any other number is
// padding. maxima (B, M, C) T; winners (B, M, C) int32 are the first listed rows that hold them,
// or -1 with a maximum of 0.
void neighbor_max(const Context& context, const Tensor& features, const Tensor& indices,
                  const Tensor& maxima, const Tensor& winners) {
  dispatch<float, double>(features, [&](auto zero) {
    const Neighborhoods<decltype(zero)> lists(features, indices, maxima, winners);
    const int64_t queries = indices.size(1);
    parallel_rows(context.threads, indices.size(0) * queries, lists.width, [&](int64_t query) {
      int64_t cloud = query / queries, channel = 0;
      if constexpr (sizeof(zero) == 4) {
        for (; channel + kLanes <= lists.width; channel += kLanes) {
          pool_lanes(lists, cloud, query, channel);
        }
      }
      for (; channel < lists.width; ++channel) lists.pool(cloud, query, channel);
    });
  });
}
POINTOPS_BIND(neighbor_max);

// Adds each entry of gradient (B, M, C) T to its winner's row of feature_gradient (B, N, C) T.
void neighbor_max_backward(const Context& context, const Tensor& gradient, const Tensor& winners,
                           const Tensor& feature_gradient) {
  const int64_t rows = feature_gradient.size(1), queries = gradient.size(1);
  const int64_t width = gradient.size(2);
  dispatch<float, double>(gradient, [&](auto zero) {
    using T = decltype(zero);
    const Parts parts(context.threads, gradient.size(0) * rows, kElementGrain / (width + 1));
    parallel_parts(context.threads, parts, [&](int64_t, int64_t begin, int64_t end) {
      for (int64_t cloud = begin / std::max<int64_t>(rows, 1); cloud * rows < end; ++cloud) {
        const int32_t low = std::max<int64_t>(begin - cloud * rows, 0);
        const uint32_t span = std::min(end - cloud * rows, rows) - low;
        const int32_t* winner = winners.as<int32_t>() + cloud * queries * width;
        const T* given = gradient.as<T>() + cloud * queries * width;
        T* sums = feature_gradient.as<T>() + cloud * rows * width;
        for (int64_t query = 0; query < queries; ++query, winner += width, given += width) {
          uint32_t nearest = span;  // a quick pass, as most queries belong to another thread
          for (int64_t c = 0; c < width; ++c)
            nearest = std::min<uint32_t>(nearest, winner[c] - low);
          if (nearest == span) continue;
          for (int64_t c = 0; c < width; ++c) {
            if (uint32_t(winner[c] - low) < span) sums[winner[c] * width + c] += given[c];
          }
        }
      }
    });
  });
}
POINTOPS_BIND(neighbor_max_backward);

}  // namespace pointops
