// Pull-push hole filling: weighted means go up a pyramid to a single pixel, and on the way back
// each pixel takes what its weight lacks from the level above. The pyramid is a third of the image.
#include "core/fill_holes.h"

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "kernel.h"

namespace pointops {
namespace {

void fill_level(int threads, const PyramidLevel fine, float* result) {
  const int64_t height = ceil_div(fine.height, 2), width = ceil_div(fine.width, 2);
  const Buffer<float> storage((fine.channels + 1) * height * width);
  const PyramidLevel coarse{&storage[height * width], storage.data(), fine.channels, height, width};
  parallel_rows(threads, height, width, [=](int64_t y) {
    for (int64_t x = 0; x < width; ++x) pull_pixel(fine, coarse, y, x);
  });
  if (coarse.pixels() > 1) fill_level(threads, coarse, coarse.values);
  parallel_rows(threads, fine.height, fine.width, [=](int64_t y) {
    for (int64_t x = 0; x < fine.width; ++x) push_pixel(coarse, fine, y, x, result);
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
