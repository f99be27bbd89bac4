// The shared MLP with a pruned max-pool.
//
// If the features of a group of 32 similar points lie between `low` and `high`, no output of the
// last layer exceeds max(W, 0) high + min(W, 0) low. Four steps use that:
//   1. One point of each group goes through the whole layer, which seeds the maxima.
//   2. Every tile runs the hidden layers and writes its groups' ranges to global memory.
//   3. The bounds are one more shared MLP, with a row for each group.
//   4. Every tile runs the hidden layers again, which is cheaper than storing them. Each warp
//   lists, in
//      shared memory, the units whose bound reaches the running maximum, and evaluates only those.
// The ranges are widened by more than all rounding, so the result has the bits of the dense one.
#include "core/pool.h"
#include "cuda/stack.h"

namespace pointops {
namespace {

constexpr int kGroupRows = kNarrowTile;
constexpr int kListUnits = 256;  // a warp screens this many units at a time
constexpr int kListBytes = kStackWarps * kListUnits * sizeof(uint16_t);
// With smaller clouds or fewer units, steps 1 to 3 cost more than they can save.
constexpr int64_t kFewestRowsToPrune = 2048, kFewestUnitsToPrune = 128;

// Step 2: each group's row of `ranges` is [high, low]. A NaN makes `high` NaN, which prunes
// nothing.
template <Precision P>
struct GroupRanges {
  static constexpr int kThreads = kStackThreads, kBlocksPerSm = P == kFloat32 ? 1 : 2;
  Stack stack;
  int features;
  float* ranges;

  POINTOPS_DEVICE void operator()() const {
    const int groups = stack.tile_rows / kGroupRows;
    const float widening = 4 * Operand<P>::kRounding + 8 * (features + 4) * kEpsilon<float>;
    constexpr float kSubnormal = P == kFloat16 ? 0x1p-24f : 0;  // where rounding is not relative
    for_tiles<P>(stack, [&](int64_t index) {
      const StackTile<P, false> tile(stack, index);
      const Activations hidden = tile.empty ? Activations{} : tile.run_hidden();
      for (int i = gpu::thread_index(); i < groups * features; i += kThreads) {
        const int first = i / features * kGroupRows, feature = i % features;
        float high = 0, low = 0;
        for (int row = first; row < first + kGroupRows && tile.rows[row] >= 0; ++row) {
          const float value = Operand<P>::load(hidden.row(row), feature);
          high = row == first || value != value ? value : larger(value, high);
          low = row == first ? value : smaller(value, low);
        }
        const float size = larger(-low, high), margin = size > 0 ? widening * size + kSubnormal : 0;
        float* range = ranges + (index * groups + i / features) * 2 * features;
        range[feature] = high + margin, range[features + feature] = low - margin;
      }
    });
  }
};

// Steps 1 and 4. The warps divide into a tile's groups, and those of a group share out the units.
template <Precision P>
struct PoolTiles {
  static constexpr int kThreads = kStackThreads, kBlocksPerSm = P == kFloat32 ? 1 : 2;
  using Tile = StackTile<P, false>;
  Stack stack;
  const float* bounds;  // (groups, units), or null to evaluate every unit
  PoolKey* maxima;      // (clouds, units)

  POINTOPS_DEVICE void operator()() const {
    for_tiles<P>(stack, [&](int64_t index) {
      const Tile tile(stack, index);
      if (tile.empty) return;
      const Activations hidden = tile.run_hidden();
      const int groups = stack.tile_rows / kGroupRows,
                units = stack.layers[stack.depth - 1].outputs;
      const int group = gpu::warp_index() % groups;
      const int share = int(ceil_div(units, kStackWarps / groups * kNarrowTile)) * kNarrowTile;
      const int begin = gpu::warp_index() / groups * share, end = smaller(begin + share, units);
      uint16_t* list = reinterpret_cast<uint16_t*>(gpu::shared_memory() + stack.shared_bytes()) +
                       gpu::warp_index() * kListUnits;
      if (tile.rows[group * kGroupRows] < 0) return;
      const float* group_bounds = bounds ? bounds + (index * groups + group) * units : nullptr;
      for (int first = begin; first < end; first += kListUnits) {
        const int listed = screen(group_bounds, maxima + tile.cloud * units, first, end, list);
        for (int done = 0; done < listed; done += kNarrowTile) {
          const auto unit_at = [&](int place) {
            return first + list[smaller(done + place, listed - 1)];
          };
          evaluate(tile, hidden, group * kGroupRows, unit_at, maxima + tile.cloud * units);
        }
      }
    });
  }

  // Lists, counted from `first`, the units that the group might raise. Returns how many.
  POINTOPS_DEVICE static int screen(const float* bounds, const PoolKey* maxima, int first, int end,
                                    uint16_t* list) {
    const int lane = gpu::lane_index();
    uint32_t hopeful = 0;
    POINTOPS_UNROLL
    for (int i = 0; i < kListUnits / gpu::kWarp; ++i) {  // no vote here, so that the loads overlap
      const int unit = first + i * gpu::kWarp + lane, safe = smaller(unit, end - 1);
      const bool beaten = bounds && bounds[safe] < pool_maximum(gpu::load_fresh(maxima + safe));
      hopeful |= uint32_t(unit < end && !beaten) << i;
    }
    gpu::warp_barrier();  // every lane is done with the last list
    int count = 0;
    for (int i = 0; i < kListUnits / gpu::kWarp && first + i * gpu::kWarp < end; ++i) {
      const uint32_t votes = gpu::ballot(hopeful >> i & 1);
      if (hopeful >> i & 1)
        list[count + gpu::count_bits(votes & ((1u << lane) - 1))] = uint16_t(i * gpu::kWarp + lane);
      count += gpu::count_bits(votes);
    }
    gpu::warp_barrier();
    return count;
  }

  template <class UnitAt>
  POINTOPS_DEVICE static void evaluate(const Tile& tile, Activations hidden, int first_row,
                                       UnitAt unit_at, PoolKey* maxima) {
    constexpr int M = kGroupRows / 16, N = kNarrowTile / 8;
    float sums[M][N][4];
    multiply<P>({hidden.row(first_row), hidden.stride},
                tile.last().template from_unit<P>(tile.cloud, 0), unit_at, sums);
    // The eight lanes that hold a unit's rows agree on its key. Lane 4 g + t then submits its g-th.
    PoolKey submitted = kEmptyPool;
    const int g = gpu::lane_index() / 4;
    POINTOPS_UNROLL
    for (int u = 0; u < 2 * N; ++u) {
      PoolKey key = kEmptyPool;
      POINTOPS_UNROLL
      for (int r = 0; r < 2 * M; ++r) {
        const int32_t row = tile.rows[first_row + fragment_row(r / 2, r % 2)];
        if (row >= 0) key = larger(key, pool_key(sums[r / 2][u / 2][r % 2 * 2 + u % 2], row));
      }
      key = gpu::reduce_lanes(key, [](PoolKey a, PoolKey b) { return larger(a, b); }, 4);
      if (u == g) submitted = key;
    }
    PoolKey* maximum = maxima + unit_at(fragment_unit(g / 2, g % 2));
    if (submitted > gpu::load_fresh(maximum)) gpu::atomic_max(maximum, submitted);
  }
};

Tensor float_tensor(float* data, int64_t rows, int64_t columns) {
  return {true, false, data, DType::kFloat32, 3, {1, rows, columns}};
}

// Steps 2 and 3.
template <Precision P>
const float* bound_groups(const Context& context, const gpu::Limits& limits, const Stack& stack,
                          const Tensor& last_weight) {
  const int64_t units = last_weight.size(1), features = last_weight.size(2);
  const int64_t groups = stack.tiles() * (stack.tile_rows / kGroupRows);
  float* ranges = gpu::scratch<float>(context, groups * 2 * features);
  gpu::launch(context, GroupRanges<P>{stack, int(features), ranges}, stack.blocks(limits),
              int(stack.shared_bytes()));

  const float* weight = last_weight.as<float>();
  float* signed_parts = gpu::scratch<float>(context, units * 2 * features);
  float* no_bias = gpu::scratch<float>(context, units);
  gpu::for_each(context, units * features, [=] POINTOPS_LAMBDA(int64_t i) {
    const gpu::Quotient unit = gpu::divide(i, features);
    float* part = signed_parts + unit.whole * 2 * features + unit.rest;
    part[0] = larger(0.f, weight[i]), part[features] = smaller(0.f, weight[i]);
    if (unit.rest == 0) no_bias[unit.whole] = 0;
  });
  const Stack bounding = make_stack(context, limits, float_tensor(ranges, groups, 2 * features),
                                    {1, groups, groups, nullptr}, nullptr,
                                    {float_tensor(signed_parts, units, 2 * features)},
                                    {float_tensor(no_bias, 1, units)}, P);
  if (bounding.precision != P) return nullptr;  // its weights would round differently
  float* bounds = gpu::scratch<float>(context, groups * units);
  run_stack(context, limits, bounding, false, bounds);
  return bounds;
}

template <Precision P>
void pool(const Context& context, const gpu::Limits& limits, const Stack& stack,
          const Tensor& last_weight, PoolKey* maxima) {
  const auto evaluate = [&](const Stack& tiles, const float* bounds) {
    gpu::launch(context, PoolTiles<P>{tiles, bounds, maxima}, tiles.blocks(limits),
                int(tiles.shared_bytes()) + kListBytes);
  };
  if (stack.clouds.rows < kFewestRowsToPrune * stack.clouds.count ||
      last_weight.size(1) < kFewestUnitsToPrune || last_weight.size(0) > 1) {
    return evaluate(stack, nullptr);
  }
  Stack seeds = stack;
  seeds.tile_rows = seeds.row_step = kGroupRows;
  evaluate(seeds, nullptr);
  evaluate(stack, bound_groups<P>(context, limits, stack, last_weight));
}

}  // namespace

void shared_mlp_max(const Context& context, const Tensor& x, const Tensor& offsets,
                    const Tensor& order, const std::vector<Tensor>& weights,
                    const std::vector<Tensor>& biases, bool last_relu, Precision precision,
                    const Tensor& pooled, const Tensor& winners) {
  if (pooled.elements() == 0) return;
  const gpu::Limits limits = gpu::limits(context);
  const Stack stack = make_stack(context, limits, x, clouds_of(x, offsets), order.as<int32_t>(),
                                 weights, biases, precision, kListBytes, 2);
  PoolKey* maxima = gpu::zeros<PoolKey>(context, pooled.elements());
  with_precision(stack.precision, [&](auto operand) {
    pool<decltype(operand)::value>(context, limits, stack, weights.back(), maxima);
  });

  const PackedLayer last = stack.layers[stack.depth - 1];
  float* values = pooled.as<float>();
  int32_t* rows = winners.as<int32_t>();
  gpu::for_each(context, pooled.elements(), [=] POINTOPS_LAMBDA(int64_t i) {
    const gpu::Quotient cloud = gpu::divide(i, last.outputs);
    finish_pool(maxima[i], last.bias[cloud.whole * last.bias_stride + cloud.rest], last_relu,
                values[i], rows[i]);
  });
}
POINTOPS_BIND(shared_mlp_max);

}  // namespace pointops
