// Edge-preserving smoothing that leaves planes as they are: see relax_toward_line.
#include "core/smooth_planes.h"
#include "cuda/stencil.h"

namespace pointops {
namespace {

struct Relax {
  const float* tolerances;
  int64_t pixels;

  POINTOPS_DEVICE void operator()(const PixelStencil& at, const float* source,
                                  float* target) const {
    const int64_t i = at.frame * pixels + at.pixel;
    const float limit = at.before && at.after ? tolerances[at.frame] : 0;
    target[i] = relax_toward_line(source[i + at.before], source[i], source[i + at.after], limit);
  }
};

}  // namespace

void smooth_planes(const Context& context, const Tensor& image, const Tensor& tolerance,
                   const std::vector<int64_t>& steps, const Tensor& result) {
  stencil_passes(context, image, steps, result,
                 Relax{tolerance.as<float>(), image.size(1) * image.size(2)});
}
POINTOPS_BIND(smooth_planes);

}  // namespace pointops
