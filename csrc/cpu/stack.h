// A stack of folded layers, and the tiles that it runs on.
#pragma once

#include "core/clouds.h"
#include "cpu/panel.h"

namespace pointops {

// One layer as one cloud sees it.
struct Layer {
  const float* weight;  // (outputs, inputs)
  const float* bias;
  int inputs, outputs;

  const float* row(int64_t unit) const { return weight + unit * inputs; }
};

class Stack {
 public:
  Stack(const std::vector<Tensor>& weights, const std::vector<Tensor>& biases)
      : weights_(weights), biases_(biases) {}

  int depth() const { return int(weights_.size()); }

  int64_t widest_input() const {
    int64_t widest = 0;
    for (const Tensor& weight : weights_) widest = std::max(widest, weight.size(2));
    return widest;
  }

  Layer layer(int index, int64_t cloud) const {
    const Tensor &weight = weights_[index], &bias = biases_[index];
    return {weight.as<float>() + cloud * weight.batch_stride(),
            bias.as<float>() + cloud * bias.batch_stride(), int(weight.size(2)),
            int(weight.size(1))};
  }

  // Takes `count` listed rows of x through every layer but the last, into `result`. A short tile
  // repeats its last row. `scratch` holds two tiles.
  void run_hidden(int64_t cloud, const float* x, const int32_t* rows, int count,
                  const Tiles& scratch, Tile& result) const {
    Tile spare[2] = {scratch[0], scratch[1]};
    const auto input_of = [&](int index) -> Tile& {
      return index == depth() - 1 ? result : spare[index % 2];
    };
    load(x, weights_[0].size(2), rows, count, input_of(0));
    for (int index = 0; index < depth() - 1; ++index) {
      run_relu_layer(layer(index, cloud), input_of(index), input_of(index + 1));
    }
  }

 private:
  static void load(const float* x, int64_t columns, const int32_t* rows, int count, Tile& tile) {
    tile.live = 0;
    for (const Columns part : Panels(columns)) {
      Panel panel;
      for (int point = 0; point < kTilePoints; ++point)
        panel[point] = part.load(x + rows[std::min(point, count - 1)] * columns);
      append_units(panel, part, tile);
    }
  }

  static void run_relu_layer(const Layer layer, const Tile in, Tile& result) {
    Tile out{result.rows, result.live_units, 0};
    const auto activate = [&](int unit, const TileRow& sums) {
      TileRow row;
      for (int v = 0; v < kTileVectors; ++v) {  // NaN passes through
        row.vectors[v] = larger(Floats(0.f), sums.vectors[v] + Floats(layer.bias[unit]));
      }
      out.append(unit, row);
    };
    multiply(in, layer.outputs, [&](int unit) { return layer.row(unit); }, activate);
    result = out;
  }

  const std::vector<Tensor>&weights_, &biases_;
};

// The rows of one cloud that group_rows listed, in tiles.
struct ListedRows {
  const int32_t* rows;
  int64_t count;

  ListedRows(const Tensor& order, const Clouds& clouds, int64_t cloud)
      : rows(order.as<int32_t>() + clouds.begin(cloud)),
        count(std::partition_point(rows, rows + clouds.size(cloud),
                                   [](int32_t row) { return row >= 0; }) -
              rows) {}

  int64_t tiles() const { return ceil_div(count, kTilePoints); }
  const int32_t* tile_rows(int64_t tile) const { return rows + tile * kTilePoints; }
  int tile_size(int64_t tile) const {
    return int(std::min<int64_t>(kTilePoints, count - tile * kTilePoints));
  }
};

}  // namespace pointops
