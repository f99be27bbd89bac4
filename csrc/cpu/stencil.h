// The loop shared by filters that look `step` pixels to each side, first down the columns and then
// along the rows, for each step in turn. A row takes both passes while it is in the cache, and
// steps alternate between the result and a scratch image.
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

constexpr int kLongestPixelRun = 1 << 20;

// A run's first value in the first channel, and how far apart the channels are.
template <class T>
struct Channels {
  T* first;
  int64_t stride;
};

// filter(run, source, target)
template <class Filter>
void stencil_passes(int threads, const Tensor& image, const std::vector<int64_t>& steps,
                    const Tensor& result, Filter&& filter) {
  const int64_t height = image.size(-2), width = image.size(-1), pixels = height * width;
  const int64_t channels = image.elements() / image.size(0) / pixels;
  const Buffer<float> scratch(steps.size() > 1 ? image.elements() : 0);
  const Parts parts(threads, image.size(0) * height, kElementGrain / width);
  const Buffer<float> lines(parts.count * channels * width);
  const float* source = image.as<float>();
  for (size_t number = 0; number < steps.size(); ++number) {
    const int64_t step = steps[number];
    float* target = (steps.size() - number) % 2 ? result.as<float>() : scratch.data();
    parallel_parts(threads, parts, [&](int64_t part, int64_t begin, int64_t last) {
      float* line = &lines[part * channels * width];
      for (int64_t row = begin; row < last; ++row) {
        const int64_t frame = row / height, y = row % height,
                      first = frame * channels * pixels + y * width;
        const int64_t above = y < step ? 0 : -step * width,
                      below = y < height - step ? step * width : 0;
        for (int64_t x = 0; x < width; x += kLongestPixelRun) {
          const int count = int(std::min<int64_t>(kLongestPixelRun, width - x));
          filter(PixelRun{frame, y * width + x, count, above, below}, {source + first + x, pixels},
                 {line + x, width});
        }
        for (int64_t x = 0, end; x < width; x = end) {
          const int64_t before = x < step ? 0 : -step, after = x < width - step ? step : 0;
          end = std::min(
              {x + kLongestPixelRun, width, before ? width : step, after ? width - step : width});
          filter(PixelRun{frame, y * width + x, int(end - x), before, after}, {line + x, width},
                 {target + first + x, pixels});
        }
      }
    });
    source = target;
  }
}

}  // namespace pointops
