// The shared MLP with a pruned max-pool.
//
// A unit of the last layer is evaluated on a tile only if its bound there (bounds.h) beats the
// running maximum, so the result has the same bits as without pruning, whatever the threads. Groups
// that collapse (collapse.h) are bounded on their small basis, which is cheaper and tighter. They
// are visited in scattered order, as are the remaining tiles, which brings the maxima near their
// final values early.
#include <mutex>
#include <numeric>
#include <optional>

#include "core/pool.h"
#include "cpu/collapse.h"
#include "cpu/narrow_pool.h"
#include "kernel.h"

namespace pointops {
namespace {

// With fewer tiles, bounding costs more than it can save.
constexpr int64_t kFewestTilesToPrune = 16;
constexpr LastShares kPrunedShares{0.2f, 0.04f};  // as counted on sensor frames

// The maxima of all threads.
struct Totals {
  std::vector<PoolKey> keys;
  std::mutex mutex;
};

// One thread's running maxima of the last layer, before its bias. It shares them through the
// totals.
class Pool {
 public:
  explicit Pool(Totals& totals)
      : totals_(totals), maxima_(totals.keys.size()), all_(maxima_.size()), screen_(all_.size()) {
    std::iota(all_.begin(), all_.end(), 0);
    keys_.assign(all_.size(), kEmptyPool);
    exchange();
  }
  ~Pool() { exchange(); }

  Units all() const { return {all_.data(), int(all_.size())}; }

  void operator()(Collapse& group) {
    add_pruned(group.tiles(), group.count(), group.ranges(), group.last(),
               group.reaching([&](int unit) { return maxima_[unit]; }));
  }

  void add_pruned(const PointTile* tiles, int count, const Ranges& ranges, const Layer& layer,
                  Units units) {
    screen_.bound(ranges, layer, units, [&](int unit) { return maxima_[unit]; });
    for (int i = 0; i < count; ++i) add(tiles[i], layer, screen_.candidates(i, maxima_.data()));
    exchange();
  }

  void add(const PointTile& points, const Layer& layer, Units units) {
    const uint32_t distinct = ~0u >> (kTilePoints - points.count);  // lanes
    const auto raise = [&](int i, const TileRow& sums) {
      const int unit = units[i];
      Floats highs(maxima_[unit]);
      uint32_t contenders = sums.not_below(highs);
      if (!contenders) return;
      for (const Floats& values : sums.vectors) highs = larger(values, highs);
      for (contenders = sums.not_below(Floats(largest_lane(highs))) & distinct; contenders;
           contenders &= contenders - 1) {
        const int lane = __builtin_ctz(contenders);
        keys_[unit] = larger(keys_[unit], pool_key(sums.values()[lane], points.rows[lane]));
      }
      maxima_[unit] = pool_maximum(keys_[unit]);
    };
    multiply(points.tile, units.count, [&](int i) { return layer.row(units[i]); }, raise);
  }

 private:
  void exchange() {
    const std::lock_guard<std::mutex> lock(totals_.mutex);
    for (size_t unit = 0; unit < keys_.size(); ++unit) {
      keys_[unit] = totals_.keys[unit] = larger(keys_[unit], totals_.keys[unit]);
      maxima_[unit] = pool_maximum(keys_[unit]);
    }
  }

  Totals& totals_;
  std::vector<PoolKey> keys_;
  std::vector<float> maxima_;  // of keys_
  std::vector<int32_t> all_;
  Screen screen_;
};

void pool_densely(int threads, const Stack& stack, int64_t cloud, const float* x,
                  const ListedRows& listed, const std::vector<int32_t>& tiles, Totals& totals) {
  const Layer last = stack.layer(stack.depth() - 1, cloud);
  const int64_t total = tiles.size();
  const bool prune = total >= kFewestTilesToPrune * threads;
  const int task_tiles = prune ? kTilePoints : 1;
  const int64_t task_count = std::max<int64_t>(ceil_div(total, task_tiles), prune ? threads : 1);
  const int64_t step = scattering_step(task_count);
  parallel_workers(threads, task_count, [&](Tasks& tasks) {
    const Tiles scratch(2, stack.widest_input()), features(task_tiles, last.inputs);
    Ranges ranges(last.inputs);
    Pool pool(totals);
    for (int64_t task; tasks.take(task);) {
      PointTile taken[kTilePoints];
      int count = 0;
      ranges.clear();
      for (int64_t i = task * step % task_count; i < total; i += task_count, ++count) {
        taken[count] = listed.tile(tiles[i], features[count]);
        stack.run_hidden(cloud, x, scratch, taken[count], [] {});
        prune ? ranges.cover(count, taken[count].tile) : pool.add(taken[count], last, pool.all());
      }
      if (prune) pool.add_pruned(taken, count, ranges, last, pool.all());
    }
  });
}

}  // namespace

// pooled (clouds, out) is the maximum of shared_mlp over each cloud, or zero if it has no rows.
// winners (clouds, out) int32 is the first row, within the cloud, that has the largest sum, or -1.
void shared_mlp_max(const Context& context, const Tensor& x, const Tensor& offsets,
                    const Tensor& order, const std::vector<Tensor>& weights,
                    const std::vector<Tensor>& biases, bool last_relu, Precision,
                    const Tensor& pooled, const Tensor& winners) {
  const Stack stack(weights, biases);
  const Clouds clouds = clouds_of(x, offsets);
  std::optional<NarrowPool> narrow;
  if (NarrowPool::suits(stack)) narrow.emplace(stack.layer(0, 0));
  parallel_clouds(context.threads, clouds, [&](int64_t cloud, int threads) {
    const ListedRows listed(order, clouds, cloud);
    const Layer last = stack.layer(stack.depth() - 1, cloud);
    const float* in = x.as<float>() + clouds.begin(cloud) * x.size(2);
    float* maxima = pooled.as<float>() + cloud * last.outputs;
    int32_t* rows = winners.as<int32_t>() + cloud * last.outputs;
    const auto finish = [=](int64_t unit, PoolKey key) {
      finish_pool(key, last.bias[unit], last_relu, maxima[unit], rows[unit]);
    };
    if (narrow && listed.tiles() < kFewestTilesToPrune) return narrow->run(in, listed, finish);

    Totals totals{std::vector<PoolKey>(last.outputs, kEmptyPool)};
    const auto left = collapse_groups(threads, stack, cloud, in, listed, kPrunedShares,
                                      [&] { return Pool(totals); });
    pool_densely(threads, stack, cloud, in, listed, left, totals);
    for (int64_t unit = 0; unit < last.outputs; ++unit) finish(unit, totals.keys[unit]);
  });
}
POINTOPS_BIND(shared_mlp_max);

}  // namespace pointops
