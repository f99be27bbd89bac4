// A separable joint bilateral blur with widening steps. Planar channels make every loop a vector
// loop: a run's two weights are computed once and applied to each channel.
#include "core/guided_blur.h"

#include "cpu/stencil.h"
#include "kernel.h"

namespace pointops {
namespace {

void weigh_neighbors(const float* guide, int64_t channels, int64_t pixels, int64_t offset,
                     int count, float strength, float* __restrict weights) {
  std::fill_n(weights, count, 0.f);
  if (offset == 0) return;
  for (int64_t channel = 0; channel < channels; ++channel, guide += pixels) {
    for (int i = 0; i < count; ++i) {
      const float difference = guide[i + offset] - guide[i];
      weights[i] += difference * difference;
    }
  }
  for (int i = 0; i < count; ++i) weights[i] = affinity(weights[i], strength);
}

}  // namespace

// All are float32. image, result (B, C, H, W); guide (B, G, H, W); strength (B).
void guided_blur(const Context& context, const Tensor& image, const Tensor& guide,
                 const Tensor& strength, const std::vector<int64_t>& steps, const Tensor& result) {
  const int64_t channels = image.size(1), guide_channels = guide.size(1);
  const int64_t pixels = image.size(2) * image.size(3);
  const auto blur = [&](const PixelRun run, const float* source, float* target) {
    const float* guide_run = guide.as<float>() + run.frame * guide_channels * pixels + run.pixel;
    const float frame_strength = strength.as<float>()[run.frame];
    alignas(64) float before[kLongestPixelRun], after[kLongestPixelRun];
    weigh_neighbors(guide_run, guide_channels, pixels, run.before, run.count, frame_strength,
                    before);
    weigh_neighbors(guide_run, guide_channels, pixels, run.after, run.count, frame_strength, after);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t first = (run.frame * channels + channel) * pixels + run.pixel;
      const float* in = source + first;
      float* __restrict out = target + first;
      for (int i = 0; i < run.count; ++i) {
        out[i] = blend(in[i + run.before], before[i], in[i], in[i + run.after], after[i]);
      }
    }
  };
  stencil_passes(context.threads, image, steps, result, blur);
}
POINTOPS_BIND(guided_blur);

}  // namespace pointops
