// The sparse gradient of a pooled linear layer: one scaled row for each (cloud, unit). Threads
// divide the clouds for the input's gradient and the units for the weight's, so no two write one
// row.
#include "cpu/parallel.h"
#include "kernel.h"

namespace pointops {
namespace {

void add_scaled(const float* row, float scale, int64_t width, float* __restrict sum) {
  for (int64_t i = 0; i < width; ++i) sum[i] += scale * row[i];
}

}  // namespace

// The gradient (clouds, out) of a pooled linear layer reaches only its winners: adds it to
// x_gradient and writes weight_gradient (out, in). All are float32.
void pool_backward(const Context& context, const Tensor& x, const Tensor& offsets,
                   const Tensor& winners, const Tensor& weight, const Tensor& gradient,
                   const Tensor& x_gradient, const Tensor& weight_gradient) {
  const Clouds clouds = clouds_of(x, offsets);
  const int64_t units = weight.size(0), width = weight.size(1);
  const int32_t* rows = winners.as<int32_t>();
  const float *in = x.as<float>(), *weights = weight.as<float>(), *given = gradient.as<float>();
  float *to_x = x_gradient.as<float>(), *to_weight = weight_gradient.as<float>();
  const auto for_winners = [&](int64_t cloud, int64_t begin, int64_t end, auto visit) {
    for (int64_t unit = begin, i = cloud * units + begin; unit < end; ++unit, ++i) {
      if (rows[i] >= 0) visit(unit * width, (clouds.begin(cloud) + rows[i]) * width, given[i]);
    }
  };
  parallel_rows(context.threads, clouds.count, units * width, [&](int64_t cloud) {
    for_winners(cloud, 0, units, [&](int64_t unit, int64_t row, float scale) {
      add_scaled(weights + unit, scale, width, to_x + row);
    });
  });
  parallel_parts(context.threads, Parts(context.threads, units, kElementGrain / width),
                 [&](int64_t, int64_t begin, int64_t end) {
                   std::fill(to_weight + begin * width, to_weight + end * width, 0.f);
                   for (int64_t cloud = 0; cloud < clouds.count; ++cloud) {
                     for_winners(cloud, begin, end, [&](int64_t unit, int64_t row, float scale) {
                       add_scaled(in + row, scale, width, to_weight + unit);
                     });
                   }
                 });
}
POINTOPS_BIND(pool_backward);

}  // namespace pointops
