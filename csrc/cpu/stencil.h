// The loop shared by filters that look `step` pixels to each side, first down the columns and then
// along the rows, for each step in turn. Passes alternate between the result and a scratch image.
#pragma once

#include <vector>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "tensor.h"

namespace pointops {

// A run of pixels in one row whose neighbours lie at the same offsets. An offset is 0 where the
// neighbour would be outside the image.
struct PixelRun {
  int64_t frame, pixel;  // pixel counts from the start of a plane
  int count;
  int64_t before, after;
};

constexpr int kLongestPixelRun = 1024;  // lets a filter keep a run's weights on the stack

// filter(run, source, target)
template <class Filter>
void stencil_passes(int threads, const Tensor& image, const std::vector<int64_t>& steps,
                    const Tensor& result, Filter&& filter) {
  const int64_t height = image.size(-2), width = image.size(-1);
  const Buffer<float> scratch(image.elements());
  const float* source = image.as<float>();
  for (size_t pass = 0; pass < 2 * steps.size(); ++pass) {
    const bool along_rows = pass % 2;
    const int64_t step = steps[pass / 2];
    float* target = along_rows ? result.as<float>() : scratch.data();
    parallel_rows(threads, image.size(0) * height, width, [&](int64_t row) {
      const int64_t y = row % height;
      for (int64_t x = 0, end; x < width; x = end) {
        end = std::min(x + kLongestPixelRun, width);
        int64_t before = y < step ? 0 : -step * width, after = y < height - step ? step * width : 0;
        if (along_rows) {
          before = x < step ? 0 : -step, after = x < width - step ? step : 0;
          if (!before) end = std::min(end, step);
          if (after) end = std::min(end, width - step);
        }
        filter(PixelRun{row / height, y * width + x, int(end - x), before, after}, source, target);
      }
    });
    source = target;
  }
}

}  // namespace pointops
