// One pixel's work in `fill_holes`.
#pragma once

#include "core/scalar.h"

namespace pointops {

// One level of a frame's pyramid, with planar channels.
struct PyramidLevel {
  float* values;
  float* weights;
  int64_t channels, height, width;

  POINTOPS_INLINE int64_t pixels() const { return height * width; }
  POINTOPS_INLINE float weight(int64_t pixel) const {
    return smaller(larger(weights[pixel], 0.f), 1.f);
  }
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
    const float sum =
        weighted(v[a], wa) + weighted(v[b], wb) + weighted(v[c], wc) + weighted(v[d], wd);
    coarse.values[channel * coarse.pixels() + y * coarse.width + x] = total > 0 ? sum / total : 0;
  }
}

// A fine pixel takes what its weight lacks from the coarse level, bilinearly. `result` may be
// fine.values.
POINTOPS_INLINE void push_pixel(const PyramidLevel& coarse, const PyramidLevel& fine, int64_t y,
                                int64_t x, float* result) {
  const int64_t pixel = y * fine.width + x;
  const float weight = fine.weight(pixel);
  const int64_t near_y = y / 2, near_x = x / 2;
  const int64_t far_y = y % 2 ? smaller(near_y + 1, coarse.height - 1) : near_y - (near_y > 0);
  const int64_t far_x = x % 2 ? smaller(near_x + 1, coarse.width - 1) : near_x - (near_x > 0);
  for (int64_t channel = 0; channel < fine.channels; ++channel) {
    float value = fine.values[channel * fine.pixels() + pixel];
    if (weight < 1) {
      const float* near = coarse.values + channel * coarse.pixels() + near_y * coarse.width;
      const float* far = coarse.values + channel * coarse.pixels() + far_y * coarse.width;
      const float below = (9 * near[near_x] + 3 * (near[far_x] + far[near_x]) + far[far_x]) / 16;
      value = weighted(value, weight) + (1 - weight) * below;
    }
    result[channel * fine.pixels() + pixel] = value;
  }
}

}  // namespace pointops
