// A thread for each query and channel, with its maximum in a register: a warp reads one index and
// then a run of adjacent channels. Backward, rows that several queries share are added atomically.
#include "core/neighbor_max.h"
#include "cuda/grid.h"

namespace pointops {
namespace {

template <class T>
void pool(const Context& context, Neighborhoods<T> lists, int64_t queries, int64_t count) {
  gpu::for_each(context, count, [=] POINTOPS_LAMBDA(int64_t i) {
    const gpu::Quotient query = gpu::divide(i, lists.width);
    lists.pool(gpu::divide(query.whole, queries).whole, query.whole, query.rest);
  });
}

template <class T>
void scatter(const Context& context, const Tensor& gradient, const int32_t* winners, T* sums,
             int64_t rows) {
  const int64_t queries = gradient.size(1), width = gradient.size(2);
  const T* given = gradient.as<T>();
  gpu::for_each(context, gradient.elements(), [=] POINTOPS_LAMBDA(int64_t i) {
    if (winners[i] < 0) return;
    const gpu::Quotient query = gpu::divide(i, width);
    const int64_t row = gpu::divide(query.whole, queries).whole * rows + winners[i];
    gpu::atomic_add(sums + row * width + query.rest, given[i]);
  });
}

}  // namespace

void neighbor_max(const Context& context, const Tensor& features, const Tensor& indices,
                  const Tensor& maxima, const Tensor& winners) {
  dispatch<float, double>(features, [&](auto zero) {
    const Neighborhoods<decltype(zero)> lists(features, indices, maxima, winners);
    pool(context, lists, indices.size(1), maxima.elements());
  });
}
POINTOPS_BIND(neighbor_max);

void neighbor_max_backward(const Context& context, const Tensor& gradient, const Tensor& winners,
                           const Tensor& feature_gradient) {
  dispatch<float, double>(gradient, [&](auto zero) {
    scatter(context, gradient, winners.as<int32_t>(), feature_gradient.as<decltype(zero)>(),
            feature_gradient.size(1));
  });
}
POINTOPS_BIND(neighbor_max_backward);

}  // namespace pointops
