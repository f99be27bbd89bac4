// One pixel's work in `guided_blur`.
#pragma once

#include "core/scalar.h"

namespace pointops {

// The weight of a neighbour whose guide lies at this squared distance; 0 for NaN.
template <class V>
POINTOPS_INLINE V affinity(V squared_distance, V strength) {
  const V one(1.f), weight = strength / ((one + squared_distance) * (one + squared_distance));
  return larger(weight, V(0.f));
}

template <class V>
POINTOPS_INLINE V blend(V before, V weight_before, V value, V after, V weight_after) {
  return (value + weighted(before, weight_before) + weighted(after, weight_after)) *
         (V(1.f) / (V(1.f) + weight_before + weight_after));
}

}  // namespace pointops
