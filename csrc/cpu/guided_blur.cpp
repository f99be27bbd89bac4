// A separable joint bilateral blur with widening steps. Planar channels make every loop a vector
// loop: a pixel's two weights stay in registers, and are applied to each channel.
#include "core/guided_blur.h"

#include "cpu/simd.h"
#include "cpu/stencil.h"
#include "kernel.h"

namespace pointops {
namespace {

using Floats = Vec<float>;

// Up to a vector of pixels, from `first` on. `Known` is the channels of both images, or 0.
template <int Known>
struct Blur {
  const float* guide;
  int64_t channels, guide_channels, pixels;
  float strength;

  POINTOPS_INLINE void operator()(const PixelRun& run, int first, int count,
                                  Channels<const float> source, Channels<float> target) const {
    Floats to_before(0.f), to_after(0.f);
    for (int64_t channel = 0; channel < (Known ? Known : guide_channels); ++channel) {
      const float* values = guide + channel * pixels + first;
      const Floats own = load_first(values, count),
                   before = load_first(values + run.before, count) - own,
                   after = load_first(values + run.after, count) - own;
      to_before = to_before + before * before, to_after = to_after + after * after;
    }
    const Floats before = affinity(to_before, Floats(run.before ? strength : 0));
    const Floats after = affinity(to_after, Floats(run.after ? strength : 0));
    for (int64_t channel = 0; channel < (Known ? Known : channels); ++channel) {
      const float* in = source.first + channel * source.stride + first;
      const Floats blended = blend(load_first(in + run.before, count), before,
                                   load_first(in, count), load_first(in + run.after, count), after);
      store_first(blended, target.first + channel * target.stride + first, count);
    }
  }
};

template <int Known>
void blur_image(int threads, const Tensor& image, const Tensor& guide, const float* strengths,
                const std::vector<int64_t>& steps, const Tensor& result) {
  const int64_t pixels = image.size(2) * image.size(3);
  stencil_passes(threads, image, steps, result,
                 [&](const PixelRun run, Channels<const float> source, Channels<float> target) {
                   const Blur<Known> blur{
                       guide.as<float>() + run.frame * guide.size(1) * pixels + run.pixel,
                       image.size(1), guide.size(1), pixels, strengths[run.frame]};
                   int first = 0;
                   for (; first + Floats::kLanes <= run.count; first += Floats::kLanes)
                     blur(run, first, Floats::kLanes, source, target);
                   if (first < run.count) blur(run, first, run.count - first, source, target);
                 });
}

}  // namespace

// All are float32. image, result (B, C, H, W); guide (B, G, H, W); strength (B).
void guided_blur(const Context& context, const Tensor& image, const Tensor& guide,
                 const Tensor& strength, const std::vector<int64_t>& steps, const Tensor& result) {
  const int64_t known = image.size(1) == guide.size(1) ? image.size(1) : 0;
  const auto blur = known == 1 ? blur_image<1> : known == 3 ? blur_image<3> : blur_image<0>;
  blur(context.threads, image, guide, strength.as<float>(), steps, result);
}
POINTOPS_BIND(guided_blur);

}  // namespace pointops
