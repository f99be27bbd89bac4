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

// A tile, and the rows that its lanes hold. A short tile repeats its last row.
struct PointTile {
  Tile tile;
  const int32_t* rows;
  int count;

  int32_t row(int lane) const { return rows[std::min(lane, count - 1)]; }
  const float* address(const float* x, int64_t columns, int lane) const {
    return x + row(lane) * columns;
  }
};

inline void load_points(const float* x, int64_t columns, const PointTile& points, Tile& tile) {
  tile.live = 0;
  for (const Columns part : Panels(columns)) {
    Panel panel;
    for (int lane = 0; lane < kTilePoints; ++lane)
      panel[lane] = part.load(points.address(x, columns, lane));
    append_units(panel, part, tile);
  }
}

class Stack {
 public:
  Stack(const std::vector<Tensor>& weights, const std::vector<Tensor>& biases)
      : weights_(weights), biases_(biases) {}

  int depth() const { return int(weights_.size()); }

  bool shares_weights() const { return weights_[0].size(0) == 1; }  // of its first layer

  int64_t widest_input() const {
    int64_t widest = 0;
    for (const Tensor& weight : weights_) widest = std::max(widest, weight.size(2));
    return widest;
  }

  int64_t widest() const { return std::max(widest_input(), weights_.back().size(1)); }

  Layer layer(int index, int64_t cloud) const {
    const Tensor &weight = weights_[index], &bias = biases_[index];
    return {weight.as<float>() + cloud * weight.batch_stride(),
            bias.as<float>() + cloud * bias.batch_stride(), int(weight.size(2)),
            int(weight.size(1))};
  }

  // Takes the points through every layer but the last. `scratch` holds two tiles, and
  // `after_unit()` is called for each unit computed.
  template <class AfterUnit>
  void run_hidden(int64_t cloud, const float* x, const Tiles& scratch, PointTile& points,
                  AfterUnit&& after_unit) const {
    Tile spare[2] = {scratch[0], scratch[1]};
    const auto input_of = [&](int index) -> Tile& {
      return index == depth() - 1 ? points.tile : spare[index % 2];
    };
    load_points(x, weights_[0].size(2), points, input_of(0));
    for (int index = 0; index < depth() - 1; ++index) {
      run_relu_layer(layer(index, cloud), input_of(index), input_of(index + 1), after_unit);
    }
  }

 private:
  template <class AfterUnit>
  static void run_relu_layer(const Layer layer, const Tile in, Tile& result,
                             AfterUnit& after_unit) {
    Tile out{result.rows, result.live_units, 0};
    const auto activate = [&](int unit, const TileRow& sums) {
      TileRow row;
      for (int v = 0; v < kTileVectors; ++v) {  // NaN passes through
        row.vectors[v] = larger(Floats(0.f), sums.vectors[v] + Floats(layer.bias[unit]));
      }
      out.append(unit, row);
      after_unit();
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
  PointTile tile(int64_t tile, Tile storage) const {
    return {storage, tile_rows(tile), tile_size(tile)};
  }
};

}  // namespace pointops
