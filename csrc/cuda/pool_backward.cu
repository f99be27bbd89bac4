// The sparse gradient of a pooled linear layer. A thread takes one weight through every cloud, so
// the weight's gradient sums in a register; rows that several units share are added to atomically.
#include "cuda/grid.h"

namespace pointops {

void pool_backward(const Context& context, const Tensor& x, const Tensor& offsets,
                   const Tensor& winners, const Tensor& weight, const Tensor& gradient,
                   const Tensor& x_gradient, const Tensor& weight_gradient) {
  const Clouds clouds = clouds_of(x, offsets);
  const int64_t units = weight.size(0), width = weight.size(1);
  const int32_t* rows = winners.as<int32_t>();
  const float *in = x.as<float>(), *weights = weight.as<float>(), *given = gradient.as<float>();
  float *to_x = x_gradient.as<float>(), *to_weight = weight_gradient.as<float>();
  gpu::for_each(context, units * width, [=] POINTOPS_LAMBDA(int64_t i) {
    const gpu::Quotient unit = gpu::divide(i, width);
    float sum = 0;
    for (int64_t cloud = 0; cloud < clouds.count; ++cloud) {
      const int64_t pooled = cloud * units + unit.whole;
      if (rows[pooled] < 0) continue;
      const int64_t at = (clouds.begin(cloud) + rows[pooled]) * width + unit.rest;
      sum += given[pooled] * in[at];
      gpu::atomic_add(to_x + at, given[pooled] * weights[i]);
    }
    to_weight[i] = sum;
  });
}
POINTOPS_BIND(pool_backward);

}  // namespace pointops
