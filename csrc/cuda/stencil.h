// The launches shared by filters that look `step` pixels to each side, first down the columns and
// then along the rows, for each step in turn. A thread makes one pixel of one pass, and passes
// alternate between the result and a scratch image. A frame stays in the L2 cache throughout.
#pragma once

#include "cuda/grid.h"

namespace pointops {

// An offset is 0 where the neighbour would be outside the image.
struct PixelStencil {
  int64_t frame, pixel;  // pixel counts from the start of a plane
  int64_t before, after;
};

// filter(stencil, source, target)
template <class Filter>
void stencil_passes(const Context& context, const Tensor& image, const std::vector<int64_t>& steps,
                    const Tensor& result, Filter filter) {
  const int64_t height = image.size(-2), width = image.size(-1);
  float* scratch = gpu::scratch<float>(context, image.elements());
  const float* source = image.as<float>();
  for (size_t pass = 0; pass < 2 * steps.size(); ++pass) {
    const bool along_rows = pass % 2;
    const int64_t step = steps[pass / 2];
    float* target = along_rows ? result.as<float>() : scratch;
    gpu::for_each(context, image.size(0) * height * width, [=] POINTOPS_LAMBDA(int64_t index) {
      const gpu::Quotient frame = gpu::divide(index, height * width),
                          line = gpu::divide(frame.rest, width);
      const int64_t at = along_rows ? line.rest : line.whole, size = along_rows ? width : height;
      const int64_t unit = along_rows ? 1 : width;
      filter(PixelStencil{frame.whole, frame.rest, at < step ? 0 : -step * unit,
                          at < size - step ? step * unit : 0},
             source, target);
    });
    source = target;
  }
}

}  // namespace pointops
