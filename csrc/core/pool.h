// The running maximum of a pooled unit and the row that holds it, as one integer: the larger of two
// is the larger sum or, if the sums are equal, the earlier row. NaN beats everything.
#pragma once

#include "core/scalar.h"

namespace pointops {

using PoolKey = unsigned long long;  // the type of CUDA's 64-bit atomics
constexpr PoolKey kEmptyPool = 0;

POINTOPS_INLINE PoolKey pool_key(float sum, int32_t row) {
  return PoolKey(sum != sum ? 0xffffffff : sortable(sum + 0.f)) << 32 | ~uint32_t(row);
}

POINTOPS_INLINE float pool_maximum(PoolKey key) {
  return key == kEmptyPool ? -INFINITY : from_sortable(uint32_t(key >> 32));
}

// Adding the bias and ReLU keep the order of the sums, so they can follow the maximum.
POINTOPS_INLINE void finish_pool(PoolKey key, float bias, bool relu, float& pooled,
                                 int32_t& winner) {
  pooled = key == kEmptyPool ? 0 : larger(relu ? 0 : -INFINITY, pool_maximum(key) + bias);
  winner = int32_t(~uint32_t(key));
}

}  // namespace pointops
