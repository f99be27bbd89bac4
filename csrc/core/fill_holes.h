// One pixel's work in `fill_holes`.
#pragma once

#include "core/scalar.h"

namespace pointops {

// V is a float, or on the CPU also a vector of them.
template <class V>
POINTOPS_INLINE V usable_weight(V weight) {
  return smaller(larger(weight, V(0.f)), V(1.f));
}

template <class V>
POINTOPS_INLINE V mean_of_four(const V (&values)[4], const V (&weights)[4], V total) {
  V sum = weighted(values[0], weights[0]);
  for (int i = 1; i < 4; ++i) sum = sum + weighted(values[i], weights[i]);
  return select(total > V(0.f), sum / total, V(0.f));
}

// `coarse` has the nearest pixel, the one beside it, and the two above or below those.
template <class V>
POINTOPS_INLINE V topped_up(V value, V weight, const V (&coarse)[4]) {
  const V below = (V(9.f) * coarse[0] + V(3.f) * (coarse[1] + coarse[2]) + coarse[3]) * V(1.f / 16);
  return select(weight < V(1.f), weighted(value, weight) + (V(1.f) - weight) * below, value);
}

// One level of a frame's pyramid, with planar channels.
struct PyramidLevel {
  float* values;
  float* weights;
  int64_t channels, height, width;

  POINTOPS_INLINE int64_t pixels() const { return height * width; }
  POINTOPS_INLINE float weight(int64_t pixel) const { return usable_weight(weights[pixel]); }
};

// A coarse pixel becomes the weighted mean of the 2x2 pixels below it.
POINTOPS_INLINE void pull_pixel(const PyramidLevel& fine, const PyramidLevel& coarse, int64_t y,
                                int64_t x) {
  const bool has_right = 2 * x + 1 < fine.width, has_below = 2 * y + 1 < fine.height;
  const int64_t a = 2 * y * fine.width + 2 * x, b = a + has_right;
  const int64_t c = has_below ? a + fine.width : a, d = c + has_right;
  const float wa = fine.weight(a), wb = has_right * fine.weight(b);
  const float wc = has_below * fine.weight(c), wd = (has_right & has_below) * fine.weight(d);
  const float total = wa + wb + wc + wd;
  coarse.weights[y * coarse.width + x] = total;
  for (int64_t channel = 0; channel < fine.channels; ++channel) {
    const float* v = fine.values + channel * fine.pixels();
    coarse.values[channel * coarse.pixels() + y * coarse.width + x] =
        mean_of_four({v[a], v[b], v[c], v[d]}, {wa, wb, wc, wd}, total);
  }
}

// The second nearest coarse row or column.
POINTOPS_INLINE int64_t beside(int64_t fine, int64_t coarse_size) {
  return fine % 2 ? smaller(fine / 2 + 1, coarse_size - 1) : fine / 2 - (fine > 1);
}

// A fine pixel takes what its weight lacks from the coarse level, bilinearly. `result` may be
// fine.values.
POINTOPS_INLINE void push_pixel(const PyramidLevel& coarse, const PyramidLevel& fine, int64_t y,
                                int64_t x, float* result) {
  const int64_t pixel = y * fine.width + x;
  const float weight = fine.weight(pixel);
  const int64_t near_y = y / 2, near_x = x / 2;
  const int64_t far_y = beside(y, coarse.height), far_x = beside(x, coarse.width);
  for (int64_t channel = 0; channel < fine.channels; ++channel) {
    float value = fine.values[channel * fine.pixels() + pixel];
    if (weight < 1) {
      const float* near = coarse.values + channel * coarse.pixels() + near_y * coarse.width;
      const float* far = coarse.values + channel * coarse.pixels() + far_y * coarse.width;
      value = topped_up(value, weight, {near[near_x], near[far_x], far[near_x], far[far_x]});
    }
    result[channel * fine.pixels() + pixel] = value;
  }
}

}  // namespace pointops
