// The shared MLP: a block takes a tile of points through the whole stack on chip (stack.h), and the
// last layer's sums go from registers to the result.
#include "cuda/stack.h"

namespace pointops {
namespace {

template <Precision P>
struct SharedMlp {
  static constexpr int kThreads = kStackThreads, kBlocksPerSm = 1;
  Stack stack;
  float floor;
  float* result;

  POINTOPS_DEVICE void operator()() const {
    for_tiles<P>(stack, [&](int64_t index) {
      const StackTile<P, P != kFloat32> tile(stack, index);
      if (tile.empty) return;
      tile.run_hidden();
      const int outputs = tile.last().outputs;
      float* cloud_result = result + stack.clouds.begin(tile.cloud) * outputs;
      tile.run_last([&](int row, int unit, float first, float second) {
        if (tile.rows[row] < 0 || unit >= outputs) return;
        float* out = cloud_result + int64_t(tile.rows[row]) * outputs + unit;
        out[0] = larger(floor, first);
        if (unit + 1 < outputs) out[1] = larger(floor, second);
      });
    });
  }
};

}  // namespace

void run_stack(const Context& context, const gpu::Limits& limits, const Stack& stack,
               bool last_relu, float* result) {
  with_precision(stack.precision, [&](auto precision) {
    const SharedMlp<decltype(precision)::value> kernel{stack, last_relu ? 0 : -INFINITY, result};
    gpu::launch(context, kernel, stack.blocks(limits), int(stack.shared_bytes()));
  });
}

void shared_mlp(const Context& context, const Tensor& x, const Tensor& offsets, const Tensor& mask,
                const Tensor& order, const std::vector<Tensor>& weights,
                const std::vector<Tensor>& biases, bool last_relu, Precision precision,
                const Tensor& result) {
  if (result.elements() == 0) return;
  const gpu::Limits limits = gpu::limits(context);
  const Stack stack = make_stack(context, limits, x, clouds_of(x, offsets), order.as<int32_t>(),
                                 weights, biases, precision);
  const bool* present = mask.as<bool>();
  float* rows = result.as<float>();
  const int64_t width = result.size(2);
  gpu::for_each(context, mask ? result.elements() : 0, [=] POINTOPS_LAMBDA(int64_t i) {
    if (!present[gpu::divide(i, width).whole]) rows[i] = 0;
  });
  run_stack(context, limits, stack, last_relu, result.as<float>());
}
POINTOPS_BIND(shared_mlp);

}  // namespace pointops
