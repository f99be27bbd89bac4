// A separable joint bilateral blur with widening steps. Channels are planar, so every access
// coalesces; a pixel's two weights stay in registers for all channels.
#include "core/guided_blur.h"
#include "cuda/stencil.h"

namespace pointops {
namespace {

struct Blur {
  const float *guide, *strengths;
  int64_t channels, guide_channels, pixels;

  POINTOPS_DEVICE float weight(const PixelStencil& at, int64_t offset) const {
    float squared = 0;
    for (int64_t channel = 0; channel < guide_channels; ++channel) {
      const float* value = guide + (at.frame * guide_channels + channel) * pixels + at.pixel;
      squared += (value[offset] - value[0]) * (value[offset] - value[0]);
    }
    return offset ? affinity(squared, strengths[at.frame]) : 0;
  }

  POINTOPS_DEVICE void operator()(const PixelStencil& at, const float* source,
                                  float* target) const {
    const float before = weight(at, at.before), after = weight(at, at.after);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int64_t i = (at.frame * channels + channel) * pixels + at.pixel;
      target[i] = blend(source[i + at.before], before, source[i], source[i + at.after], after);
    }
  }
};

}  // namespace

void guided_blur(const Context& context, const Tensor& image, const Tensor& guide,
                 const Tensor& strength, const std::vector<int64_t>& steps, const Tensor& result) {
  const Blur blur{guide.as<float>(), strength.as<float>(), image.size(1), guide.size(1),
                  image.size(2) * image.size(3)};
  stencil_passes(context, image, steps, result, blur);
}
POINTOPS_BIND(guided_blur);

}  // namespace pointops
