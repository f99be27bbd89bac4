// Pull-push hole filling: weighted means go up a pyramid to a single pixel, and on the way back
// each pixel takes what its weight lacks from the level above. The pyramid is a third of the image.
#include "core/fill_holes.h"

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "cpu/simd.h"
#include "kernel.h"

namespace pointops {
namespace {

using Floats = Vec<float>;
constexpr int kLanes = Floats::kLanes;

template <int Parity>
struct Alternate {
  static constexpr int of(int lane) { return 2 * lane + Parity; }
};

// The coarse pixels that a vector of fine ones lie in, or those beside them, in a vector that
// starts one coarse pixel earlier.
template <bool Beside>
struct Doubled {
  static constexpr int of(int lane) { return 1 + lane / 2 + (Beside ? (lane % 2 ? 1 : -1) : 0); }
};

// As pull_pixel, for a vector of pixels that each have four below them.
void pull_lanes(const PyramidLevel& fine, const PyramidLevel& coarse, int64_t y, int64_t x) {
  const auto load_four = [&](const float* plane, Floats(&four)[4]) {
    for (int row = 0; row < 2; ++row) {
      const float* first = plane + (2 * y + row) * fine.width + 2 * x;
      const Floats left = Floats::load(first), right = Floats::load(first + kLanes);
      four[2 * row] = shuffled<Alternate<0>>(left, right),
               four[2 * row + 1] = shuffled<Alternate<1>>(left, right);
    }
  };
  Floats weights[4], values[4];
  load_four(fine.weights, weights);
  for (Floats& weight : weights) weight = usable_weight(weight);
  const Floats total = weights[0] + weights[1] + weights[2] + weights[3];
  total.store(coarse.weights + y * coarse.width + x);
  for (int64_t channel = 0; channel < fine.channels; ++channel) {
    load_four(fine.values + channel * fine.pixels(), values);
    mean_of_four(values, weights, total)
        .store(coarse.values + channel * coarse.pixels() + y * coarse.width + x);
  }
}

// As push_pixel, for a vector of pixels from an even x, away from both sides.
void push_lanes(const PyramidLevel& coarse, const PyramidLevel& fine, int64_t y, int64_t x,
                float* result) {
  const int64_t pixel = y * fine.width + x;
  const Floats weight = usable_weight(Floats::load(fine.weights + pixel));
  for (int64_t channel = 0; channel < fine.channels; ++channel) {
    const float* first = coarse.values + channel * coarse.pixels() + x / 2 - 1;
    const Floats near = load_first(first + y / 2 * coarse.width, kLanes / 2 + 2);
    const Floats far = load_first(first + beside(y, coarse.height) * coarse.width, kLanes / 2 + 2);
    const Floats around[4] = {
        shuffled<Doubled<false>>(near, near), shuffled<Doubled<true>>(near, near),
        shuffled<Doubled<false>>(far, far), shuffled<Doubled<true>>(far, far)};
    const int64_t at = channel * fine.pixels() + pixel;
    topped_up(Floats::load(fine.values + at), weight, around).store(result + at);
  }
}

void fill_level(int threads, const PyramidLevel fine, float* result) {
  const int64_t height = ceil_div(fine.height, 2), width = ceil_div(fine.width, 2);
  const Buffer<float> storage((fine.channels + 1) * height * width);
  const PyramidLevel coarse{&storage[height * width], storage.data(), fine.channels, height, width};
  parallel_rows(threads, height, width, [=](int64_t y) {
    int64_t x = 0;
    for (; 2 * y + 1 < fine.height && 2 * (x + kLanes) <= fine.width; x += kLanes)
      pull_lanes(fine, coarse, y, x);
    for (; x < width; ++x) pull_pixel(fine, coarse, y, x);
  });
  if (coarse.pixels() > 1) fill_level(threads, coarse, coarse.values);
  parallel_rows(threads, fine.height, fine.width, [=](int64_t y) {
    int64_t x = 0;
    for (; x < std::min<int64_t>(2, fine.width); ++x) push_pixel(coarse, fine, y, x, result);
    for (; x + kLanes < fine.width; x += kLanes) push_lanes(coarse, fine, y, x, result);
    for (; x < fine.width; ++x) push_pixel(coarse, fine, y, x, result);
  });
}

}  // namespace

// All are float32. image, result (B, C, H, W); weight (B, H, W).
void fill_holes(const Context& context, const Tensor& image, const Tensor& weight,
                const Tensor& result) {
  const int64_t frames = image.size(0), channels = image.size(1);
  const int64_t height = image.size(2), width = image.size(3), pixels = height * width;
  const Clouds as_clouds{frames, frames * pixels, pixels, nullptr};
  parallel_clouds(context.threads, as_clouds, [&](int64_t frame, int threads) {
    const int64_t first = frame * channels * pixels;
    fill_level(
        threads,
        {image.as<float>() + first, weight.as<float>() + frame * pixels, channels, height, width},
        result.as<float>() + first);
  });
}
POINTOPS_BIND(fill_holes);

}  // namespace pointops
