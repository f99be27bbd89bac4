// Edge-preserving smoothing that leaves planes as they are: see relax_toward_line. A pixel with a
// neighbour outside the image keeps its value in that pass.
#include "core/smooth_planes.h"

#include "cpu/stencil.h"
#include "kernel.h"

namespace pointops {

// All are float32. image, result (B, H, W); tolerance (B).
void smooth_planes(const Context& context, const Tensor& image, const Tensor& tolerance,
                   const std::vector<int64_t>& steps, const Tensor& result) {
  const auto relax = [&](const PixelRun run, Channels<const float> source, Channels<float> target) {
    const float* in = source.first;
    float* __restrict out = target.first;
    const float limit = run.before && run.after ? tolerance.as<float>()[run.frame] : 0;
    for (int i = 0; i < run.count; ++i) {
      out[i] = relax_toward_line(in[i + run.before], in[i], in[i + run.after], limit);
    }
  };
  stencil_passes(context.threads, image, steps, result, relax);
}
POINTOPS_BIND(smooth_planes);

}  // namespace pointops
