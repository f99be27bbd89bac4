// The shared MLP: each tile of points goes through the whole stack while it is in cache, collapsed
// (collapse.h) or else dense (stack.h), so the only large arrays are the input and the result.
#include "cpu/collapse.h"
#include "cpu/lookahead.h"
#include "kernel.h"

namespace pointops {
namespace {

// Applies a last layer to tiles, and stores their rows.
class Writer {
 public:
  Writer(float* out, int64_t width, bool relu)
      : out_(out), width_(width), floor_(relu ? 0.f : -INFINITY), outputs_(padded_width(width)) {}

  template <class AfterUnit>
  void write(const PointTile& points, const Layer& last, AfterUnit&& after_unit) const {
    const Floats floor(floor_);
    const auto finish = [&](int unit, const TileRow& sums) {
      for (int v = 0; v < kTileVectors; ++v)
        outputs_[unit].vectors[v] = larger(floor, sums.vectors[v] + Floats(last.bias[unit]));
      after_unit();
    };
    multiply(points.tile, last.outputs, [&](int unit) { return last.row(unit); }, finish);
    for (const Columns part : Panels(width_)) {
      Panel panel;
      transpose(&outputs_[part.first], panel);
      for (int point = 0; point < points.count; ++point)
        part.store(panel[point], out_ + points.rows[point] * width_);
    }
  }

  void operator()(const Collapse& group) const {
    for (int i = 0; i < group.count(); ++i) write(group.tiles()[i], group.last(), [] {});
  }

 private:
  float* out_;
  int64_t width_;
  float floor_;
  Buffer<TileRow> outputs_;
};

}  // namespace

// weights[i] (clouds or 1, out, in) and biases[i] (clouds or 1, out) are float32, with a ReLU
// between layers. result (B, N, out) is zero in masked rows.
void shared_mlp(const Context& context, const Tensor& x, const Tensor& offsets, const Tensor& mask,
                const Tensor& order, const std::vector<Tensor>& weights,
                const std::vector<Tensor>& biases, bool last_relu, Precision,
                const Tensor& result) {
  constexpr int64_t kTaskTiles = 4;  // keeps the task counter quiet for the smallest stacks
  constexpr int64_t kWideRow = 32;   // columns; loading such rows would wait for memory
  const Stack stack(weights, biases);
  const Clouds clouds = clouds_of(x, offsets);
  const int64_t width = result.size(2);
  prefer_huge_pages(result.data, result.elements() * sizeof(float));
  parallel_clouds(context.threads, clouds, [&](int64_t cloud, int threads) {
    const ListedRows listed(order, clouds, cloud);
    const float* in = x.as<float>() + clouds.begin(cloud) * x.size(2);
    float* out = result.as<float>() + clouds.begin(cloud) * width;
    for (int64_t row = 0; listed.count < clouds.size(cloud) && row < clouds.size(cloud); ++row) {
      if (!mask.as<bool>()[clouds.begin(cloud) + row]) std::fill_n(out + row * width, width, 0.f);
    }

    const auto make_writer = [&] { return Writer(out, width, last_relu); };
    const auto left = collapse_groups(threads, stack, cloud, in, listed, {}, make_writer);
    parallel_workers(threads, ceil_div(left.size(), kTaskTiles), [&](Tasks& tasks) {
      const Tiles scratch(3, stack.widest_input());
      const Writer writer = make_writer();
      Lookahead lookahead;
      const auto run = [&](int64_t i, auto&& after_unit) {
        PointTile points = listed.tile(left[i], scratch[2]);
        stack.run_hidden(cloud, in, scratch, points, after_unit);
        writer.write(points, stack.layer(stack.depth() - 1, cloud), after_unit);
      };
      for (int64_t task; tasks.take(task);) {
        const int64_t end = std::min<int64_t>((task + 1) * kTaskTiles, left.size());
        for (int64_t i = task * kTaskTiles; i < end; ++i) {
          if (x.size(2) < kWideRow || i + 1 == int64_t(left.size())) {
            run(i, [] {});
            continue;
          }
          lookahead.clear();
          lookahead.add(listed.tile(left[i + 1], {}), in, x.size(2));
          lookahead.spread_over(stack.layer(0, cloud).outputs);
          run(i, [&] { lookahead.step(); });
        }
      }
    });
  });
}
POINTOPS_BIND(shared_mlp);

}  // namespace pointops
