// One pixel's work in `guided_blur`.
#pragma once

#include "core/scalar.h"

namespace pointops {

// The weight of a neighbour whose guide lies at this squared distance; 0 for NaN.
POINTOPS_INLINE float affinity(float squared_distance, float strength) {
  const float weight = strength / ((1 + squared_distance) * (1 + squared_distance));
  return weight > 0 ? weight : 0;
}

POINTOPS_INLINE float blend(float before, float weight_before, float value, float after,
                            float weight_after) {
  return (value + weighted(before, weight_before) + weighted(after, weight_after)) /
         (1 + weight_before + weight_after);
}

}  // namespace pointops
