// The shared MLP with a pruned max-pool.
//
// If a tile's features lie within c +- r, no output of the last layer exceeds W c + |W| r. These
// bounds are themselves computed as a tile, whose lanes are 32 tiles of points, and a unit is
// evaluated on a tile only if its bound beats the running maximum. r is widened by the worst
// rounding of both sums, so the result has the same bits as the dense one, whatever the order or
// the threads. The 32 tiles come from all over the cloud, which brings the maxima near their final
// values at once.
#include <mutex>
#include <numeric>

#include "core/pool.h"
#include "cpu/parallel.h"
#include "cpu/stack.h"
#include "ops.h"

namespace pointops {
namespace {

// With fewer tiles, bounding costs more than it can save.
constexpr int64_t kFewestTilesToPrune = 16;

// A tile of features, and the rows that its lanes hold.
struct Features {
  Tile tile;
  const int32_t* rows;
  int count;
};

// Row u is [W[u], |W[u]|].
Buffer<float> bounding_weights(const Layer& layer) {
  Buffer<float> both(2 * int64_t(layer.outputs) * layer.inputs);
  for (int64_t unit = 0; unit < layer.outputs; ++unit) {
    const float* row = layer.row(unit);
    float* out = std::copy_n(row, layer.inputs, &both[2 * unit * layer.inputs]);
    for (int k = 0; k < layer.inputs; ++k) out[k] = abs(row[k]);
  }
  return both;
}

// One thread's running maxima of the last layer, before its bias.
class Pool {
 public:
  explicit Pool(const Layer& layer)
      : layer_(layer),
        keys_(layer.outputs, kEmptyPool),
        maxima_(layer.outputs, -INFINITY),
        candidates_(layer.outputs),
        ranges_(1, 2 * int64_t(layer.inputs)),
        bounds_(layer.outputs),
        hopeful_(layer.outputs),
        hopeful_tiles_(layer.outputs) {}

  const std::vector<PoolKey>& keys() const { return keys_; }

  void add_dense(const Features& tile) {
    std::iota(candidates_.data(), candidates_.data() + layer_.outputs, 0);
    evaluate(tile, layer_.outputs);
  }

  void add_pruned(const Features* tiles, int count, const float* bounding) {
    int hopeful = 0;
    const auto keep_hopeful = [&](int unit, const TileRow& bounds) {
      const uint32_t bits = bounds.not_below(Floats(maxima_[unit]));
      hopeful_[hopeful] = unit, hopeful_tiles_[hopeful] = bits, bounds_[hopeful] = bounds;
      hopeful += bits != 0;
    };
    const int64_t stride = 2 * int64_t(layer_.inputs);
    multiply(
        ranges_of(tiles, count), layer_.outputs, [&](int unit) { return bounding + unit * stride; },
        keep_hopeful);

    for (int tile = 0; tile < count; ++tile) {
      int listed = 0, candidates = 0;
      for (int i = 0; i < hopeful; ++i) {
        candidates_[listed] = i;
        listed += hopeful_tiles_[i] >> tile & 1;
      }
      for (int j = 0; j < listed; ++j) {  // the tiles before this one may have raised the maxima
        const int i = candidates_[j], unit = hopeful_[i];
        candidates_[candidates] = unit;
        candidates += !(bounds_[i].values()[tile] < maxima_[unit]);
      }
      evaluate(tiles[tile], candidates);
    }
  }

 private:
  // The tile whose lane i is [c, r] of tiles[i]. A NaN or infinity makes r NaN, which prunes
  // nothing.
  Tile ranges_of(const Features* tiles, int count) {
    const int inputs = layer_.inputs;
    const float rounding = 2 * (inputs + 4) * kEpsilon<float>;
    Tile ranges = ranges_[0];
    std::fill_n(ranges.rows[0].values(), 2 * int64_t(inputs) * kTilePoints, 0.f);
    std::fill_n(ranges.live_units, 2 * int64_t(inputs), 0);
    for (int lane = 0; lane < count; ++lane) {
      for (int i = 0; i < tiles[lane].tile.live; ++i) {
        const Floats* values = tiles[lane].tile.rows[i].vectors;
        Floats lows = values[0], highs = values[0], sum = values[0];
        for (int v = 1; v < kTileVectors; ++v) {
          lows = smaller(lows, values[v]), highs = larger(highs, values[v]), sum = sum + values[v];
        }
        const float low = smallest_lane(lows), high = largest_lane(highs);
        const float radius = 0.5f * (high - low) + rounding * larger(-low, high);
        const int unit = tiles[lane].tile.live_units[i];
        ranges.rows[unit].values()[lane] = 0.5f * low + 0.5f * high;
        ranges.rows[inputs + unit].values()[lane] =
            any(sum != sum) || !is_finite(radius) ? NAN : radius;
        ranges.live_units[unit] = ranges.live_units[inputs + unit] = 1;
      }
    }
    for (int unit = 0; unit < 2 * inputs; ++unit) {
      if (!ranges.live_units[unit]) continue;
      ranges.rows[ranges.live] = ranges.rows[unit];
      ranges.live_units[ranges.live++] = unit;
    }
    return ranges;
  }

  void evaluate(const Features& features, int candidates) {
    const auto raise = [&](int i, const TileRow& sums) {
      const int unit = candidates_[i];
      Floats highs(maxima_[unit]);
      uint32_t contenders = sums.not_below(highs);
      if (!contenders) return;
      for (const Floats& values : sums.vectors) highs = larger(values, highs);
      for (contenders = sums.not_below(Floats(largest_lane(highs))); contenders;
           contenders &= contenders - 1) {
        const int lane = __builtin_ctz(contenders);
        keys_[unit] = larger(
            keys_[unit],
            pool_key(sums.values()[lane], features.rows[std::min(lane, features.count - 1)]));
      }
      maxima_[unit] = pool_maximum(keys_[unit]);
    };
    multiply(features.tile, candidates, [&](int i) { return layer_.row(candidates_[i]); }, raise);
  }

  const Layer layer_;
  std::vector<PoolKey> keys_;
  std::vector<float> maxima_;  // of keys_
  Buffer<int32_t> candidates_;
  Tiles ranges_;
  // For each unit that some tile may raise: its bounds, its number, and those tiles as bits.
  Buffer<TileRow> bounds_;
  Buffer<int32_t> hopeful_;
  Buffer<uint32_t> hopeful_tiles_;
};

// A step that visits all of 0..count-1 and spreads every prefix evenly: near count / golden ratio.
int64_t scattering_step(int64_t count) {
  int64_t step = int64_t(0.618 * count);
  while (std::gcd(step, count) != 1) ++step;
  return step;
}

}  // namespace

void shared_mlp_max(const Context& context, const Tensor& x, const Tensor& offsets,
                    const Tensor& order, const std::vector<Tensor>& weights,
                    const std::vector<Tensor>& biases, bool last_relu, int, const Tensor& pooled,
                    const Tensor& winners) {
  const Stack stack(weights, biases);
  const Clouds clouds = clouds_of(x, offsets);
  parallel_clouds(context.threads, clouds, [&](int64_t cloud, int threads) {
    const ListedRows listed(order, clouds, cloud);
    const Layer last = stack.layer(stack.depth() - 1, cloud);
    const float* in = x.as<float>() + clouds.begin(cloud) * x.size(2);
    std::vector<PoolKey> keys(last.outputs, kEmptyPool);

    const bool prune = listed.tiles() >= kFewestTilesToPrune * threads;
    const Buffer<float> bounding = prune ? bounding_weights(last) : Buffer<float>();
    const int task_tiles = prune ? kTilePoints : 1;
    const int64_t task_count =
        std::max<int64_t>(ceil_div(listed.tiles(), task_tiles), prune ? threads : 1);
    const int64_t step = scattering_step(task_count);
    std::mutex mutex;
    parallel_workers(threads, task_count, [&](Tasks& tasks) {
      const Tiles scratch(2, stack.widest_input()), features(task_tiles, last.inputs);
      Pool pool(last);
      for (int64_t task; tasks.take(task);) {
        Features tiles[kTilePoints];
        int count = 0;
        for (int64_t tile = task * step % task_count; tile < listed.tiles(); tile += task_count) {
          Features& next =
              tiles[count] = {features[count], listed.tile_rows(tile), listed.tile_size(tile)};
          stack.run_hidden(cloud, in, next.rows, next.count, scratch, next.tile);
          ++count;
        }
        if (count > 0)
          prune ? pool.add_pruned(tiles, count, bounding.data()) : pool.add_dense(tiles[0]);
      }
      const std::lock_guard<std::mutex> lock(mutex);
      for (int unit = 0; unit < last.outputs; ++unit)
        keys[unit] = larger(keys[unit], pool.keys()[unit]);
    });
    for (int64_t unit = 0, i = cloud * last.outputs; unit < last.outputs; ++unit, ++i) {
      finish_pool(keys[unit], last.bias[unit], last_relu, pooled.as<float>()[i],
                  winners.as<int32_t>()[i]);
    }
  });
}

}  // namespace pointops
