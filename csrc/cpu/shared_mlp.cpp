// The shared MLP: each tile of points goes through the whole stack while it is in cache (stack.h),
// so the only large arrays are the input and the result.
#include "cpu/parallel.h"
#include "cpu/stack.h"
#include "ops.h"

namespace pointops {

void shared_mlp(const Context& context, const Tensor& x, const Tensor& offsets, const Tensor& mask,
                const Tensor& order, const std::vector<Tensor>& weights,
                const std::vector<Tensor>& biases, bool last_relu, int, const Tensor& result) {
  constexpr int64_t kTaskTiles = 4;  // keeps the task counter quiet for the smallest stacks
  const Stack stack(weights, biases);
  const Clouds clouds = clouds_of(x, offsets);
  const int64_t width = result.size(2);
  const Floats floor(last_relu ? 0.f : -INFINITY);
  prefer_huge_pages(result.data, result.elements() * sizeof(float));
  parallel_clouds(context.threads, clouds, [&](int64_t cloud, int threads) {
    const ListedRows listed(order, clouds, cloud);
    const Layer last = stack.layer(stack.depth() - 1, cloud);
    const float* in = x.as<float>() + clouds.begin(cloud) * x.size(2);
    float* out = result.as<float>() + clouds.begin(cloud) * width;
    for (int64_t row = 0; listed.count < clouds.size(cloud) && row < clouds.size(cloud); ++row) {
      if (!mask.as<bool>()[clouds.begin(cloud) + row]) std::fill_n(out + row * width, width, 0.f);
    }

    parallel_workers(threads, ceil_div(listed.tiles(), kTaskTiles), [&](Tasks& tasks) {
      const Tiles scratch(3, stack.widest_input());
      const Buffer<TileRow> outputs(padded_width(width));
      const auto finish = [&](int unit, const TileRow& sums) {
        for (int v = 0; v < kTileVectors; ++v) {
          outputs[unit].vectors[v] = larger(floor, sums.vectors[v] + Floats(last.bias[unit]));
        }
      };
      for (int64_t task; tasks.take(task);) {
        const int64_t end = std::min((task + 1) * kTaskTiles, listed.tiles());
        for (int64_t tile = task * kTaskTiles; tile < end; ++tile) {
          const int32_t* rows = listed.tile_rows(tile);
          Tile hidden = scratch[2];
          stack.run_hidden(cloud, in, rows, listed.tile_size(tile), scratch, hidden);
          multiply(hidden, last.outputs, [&](int unit) { return last.row(unit); }, finish);
          for (const Columns part : Panels(width)) {
            Panel panel;
            transpose(&outputs[part.first], panel);
            for (int point = 0; point < listed.tile_size(tile); ++point)
              part.store(panel[point], out + rows[point] * width);
          }
        }
      }
    });
  });
}

}  // namespace pointops
