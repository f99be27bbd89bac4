// One channel of neighbor_max. The first listed row wins a tie, and NaN beats everything.
#pragma once

#include "core/scalar.h"
#include "tensor.h"

namespace pointops {

template <class T>
struct Neighborhoods {
  const T* features;
  const int64_t* indices;
  T* maxima;
  int32_t* winners;
  int64_t rows, width, k;

  Neighborhoods(const Tensor& features, const Tensor& indices, const Tensor& maxima,
                const Tensor& winners)
      : features(features.as<T>()),
        indices(indices.as<int64_t>()),
        maxima(maxima.as<T>()),
        winners(winners.as<int32_t>()),
        rows(features.size(1)),
        width(features.size(2)),
        k(indices.size(2)) {}

  POINTOPS_INLINE bool is_row(int64_t row) const { return uint64_t(row) < uint64_t(rows); }
  POINTOPS_INLINE const T* at(int64_t cloud, int64_t row) const {
    return features + (cloud * rows + row) * width;
  }

  // `query` counts through all clouds.
  POINTOPS_INLINE void pool(int64_t cloud, int64_t query, int64_t channel) const {
    T best = 0;
    int32_t winner = -1;
    for (int64_t i = query * k; i < (query + 1) * k; ++i) {
      const int64_t row = indices[i];
      if (!is_row(row)) continue;
      const T value = at(cloud, row)[channel];
      if (winner < 0 || (!(value <= best) && best == best)) best = value, winner = int32_t(row);
    }
    maxima[query * width + channel] = best;
    winners[query * width + channel] = winner;
  }
};

}  // namespace pointops
