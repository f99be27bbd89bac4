// One pixel's work in `smooth_planes`.
#pragma once

#include "core/scalar.h"

namespace pointops {

// Moves a value toward the line through its two neighbours. The second difference is
// zero on a plane, and across an edge it exceeds the tolerance, where Tukey's weight is zero. A NaN
// neighbour leaves the value as it is.
POINTOPS_INLINE float relax_toward_line(float before, float value, float after, float tolerance) {
  constexpr float kRate = 0.3f;  // near 1/3, the plain mean of the three
  const float bend = (before - value) + (after - value);
  const float ratio = bend / tolerance, slack = 1 - ratio * ratio;
  const float relaxed = value + kRate * bend * slack * slack;
  return slack > 0 ? relaxed : value;
}

}  // namespace pointops
