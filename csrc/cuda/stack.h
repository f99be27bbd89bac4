// A block's tile of points on its way through a stack of folded layers.
//
// Shared memory holds the tile's row numbers and two buffers of activations, which the layers read
// and write in turn. Each layer's output is divided into warp tiles (tile.h). A stack too wide for
// shared memory keeps those buffers in global memory instead, in float32.
#pragma once

#include "cuda/tile.h"

namespace pointops {

constexpr int kStackWarps = 8, kStackThreads = kStackWarps * gpu::kWarp;
constexpr int kMostTileRows = 128;  // each weight fetched from the L2 cache then serves 128 points
constexpr int kNarrowTile = 32;     // rows and units of a warp tile; the wide one has twice each

struct PackedLayer {
  const char* weights;
  const float* bias;
  int64_t weight_stride, bias_stride;  // between clouds
  int chunks, outputs, padded_outputs;

  template <Precision P>
  POINTOPS_DEVICE Weights<P> from_unit(int64_t cloud, int unit) const {
    constexpr int kBytes = Operand<P>::kChunkBytes;
    return {weights + cloud * weight_stride + unit * kBytes, chunks, padded_outputs * kBytes};
  }
};

// A stack's packed weights and a call's rows, as the kernels get them.
struct Stack {
  Precision precision;
  int depth;
  PackedLayer layers[kMaxLayers];
  int buffer_stride[2];  // bytes a row

  const float* x;
  int columns;
  bool tripled;  // see InputColumn
  Clouds clouds;
  const int32_t* order;  // null for all rows in turn

  int tile_rows;         // 32, 64 or 128
  int row_step;          // a tile takes every row_step-th row of the order
  char* global_buffers;  // null if they are in shared memory

  POINTOPS_INLINE int64_t buffer_bytes() const {
    return tile_rows * (buffer_stride[0] + buffer_stride[1]);
  }
  POINTOPS_INLINE int64_t shared_bytes() const {
    return kMostTileRows * sizeof(int32_t) + (global_buffers ? 0 : buffer_bytes());
  }

  // Tiles are numbered without knowing the clouds' sizes, which only the device may have. With
  // offsets, that leaves up to one empty tile after each cloud.
  POINTOPS_INLINE int64_t tile_span() const { return int64_t(tile_rows) * row_step; }
  POINTOPS_INLINE int64_t tiles() const {
    return clouds.offsets ? clouds.rows / tile_span() + clouds.count
                          : clouds.count * ceil_div(clouds.even_size, tile_span());
  }
  POINTOPS_INLINE int64_t first_tile(int64_t cloud) const {
    return clouds.offsets ? clouds.begin(cloud) / tile_span() + cloud
                          : cloud * ceil_div(clouds.even_size, tile_span());
  }

  // A persistent grid bounds the global buffers.
  int64_t blocks(const gpu::Limits& limits) const {
    return global_buffers ? smaller<int64_t>(tiles(), 2 * limits.multiprocessors) : tiles();
  }
};

// Packs the weights and sizes the tiles, leaving `reserved_bytes` of shared memory to the caller
// and, if that can be done, room for `blocks_per_sm` blocks. The precision drops to kFloat32 if the
// card has no tensor cores or the stack does not fit.
Stack make_stack(const Context& context, const gpu::Limits& limits, const Tensor& x,
                 const Clouds& clouds, const int32_t* order, const std::vector<Tensor>& weights,
                 const std::vector<Tensor>& biases, Precision precision, int reserved_bytes = 0,
                 int blocks_per_sm = 1);

template <class Body>
void with_precision(Precision precision, Body&& body) {
  if (precision == kTf32) return body(std::integral_constant<Precision, kTf32>());
  if (precision == kFloat16) return body(std::integral_constant<Precision, kFloat16>());
  if (precision == kBFloat16) return body(std::integral_constant<Precision, kBFloat16>());
  return body(std::integral_constant<Precision, kFloat32>());
}

// Calls body(index) for each of this block's tiles. Only float32 can have a persistent grid, and
// elsewhere a loop would have the compiler hoist work into scarce registers.
template <Precision P, class Body>
POINTOPS_DEVICE void for_tiles(const Stack& stack, Body body) {
  if constexpr (P == kFloat32) {
    for (int64_t index = gpu::block_index(); index < stack.tiles(); index += gpu::block_count()) {
      body(index);
      gpu::block_barrier();  // the tile is done with the block's memory
    }
  } else {
    body(gpu::block_index());
  }
}

// Every member function is for the whole block. Wide allows the large warp tiles, which halve the
// shared-memory traffic and need more than 128 registers.
template <Precision P, bool Wide>
class StackTile {
 public:
  int64_t cloud;
  const int32_t* rows;  // within the cloud, and -1 past the last
  bool empty;

  POINTOPS_DEVICE StackTile(const Stack& stack, int64_t tile) : stack_(stack) {
    cloud =
        stack.clouds.last_starting_by(tile, [&](int64_t index) { return stack.first_tile(index); });
    int32_t* listed = reinterpret_cast<int32_t*>(gpu::shared_memory());
    if (gpu::thread_index() < stack.tile_rows) {
      const int64_t place =
          ((tile - stack.first_tile(cloud)) * stack.tile_rows + gpu::thread_index()) *
          stack.row_step;
      int32_t row = -1;
      if (place < stack.clouds.size(cloud))
        row = stack.order ? stack.order[stack.clouds.begin(cloud) + place] : int32_t(place);
      listed[gpu::thread_index()] = row;
    }
    gpu::block_barrier();
    rows = listed;
    empty = rows[0] < 0;
  }

  POINTOPS_DEVICE const PackedLayer& last() const { return stack_.layers[stack_.depth - 1]; }

  // The input of a layer.
  POINTOPS_DEVICE Activations buffer(int layer) const {
    char* data = gpu::shared_memory() + kMostTileRows * sizeof(int32_t);
    if (P == kFloat32 && stack_.global_buffers)
      data = stack_.global_buffers + gpu::block_index() * stack_.buffer_bytes();
    return {data + layer % 2 * stack_.tile_rows * stack_.buffer_stride[0],
            stack_.buffer_stride[layer % 2]};
  }

  // Runs every layer but the last, and returns that one's input.
  POINTOPS_DEVICE Activations run_hidden() const {
    load();
    gpu::block_barrier();
    for (int index = 0; index < stack_.depth - 1; ++index) {
      const Activations out = buffer(index + 1);
      run_layer(index, [&](int row, int unit, float first, float second) {
        Operand<P>::store_pair(out.row(row), unit, larger(0.f, first), larger(0.f, second));
      });
      gpu::block_barrier();  // the layer's output is complete, and its input is free
    }
    return buffer(stack_.depth - 1);
  }

  // emit(row of the tile, even unit, its value, the next unit's value); padded units are zero.
  template <class Emit>
  POINTOPS_DEVICE void run_last(Emit emit) const {
    run_tiles<kNarrowTile>(stack_.depth - 1, emit);
  }

 private:
  template <class Emit>
  POINTOPS_DEVICE void run_layer(int index, Emit emit) const {
    if constexpr (Wide) {
      constexpr int kSide = 2 * kNarrowTile;
      const int units = stack_.layers[index].outputs;
      if (units % kSide == 0 && stack_.tile_rows / kSide * (units / kSide) >= kStackWarps)
        return run_tiles<kSide>(index, emit);
    }
    run_tiles<kNarrowTile>(index, emit);
  }

  POINTOPS_DEVICE void load() const {
    const Activations in = buffer(0);
    const int pairs = stack_.layers[0].chunks * Operand<P>::kChunkBytes / (2 * Operand<P>::kBytes);
    const float* x = stack_.x + stack_.clouds.begin(cloud) * stack_.columns;
    constexpr int kRowThreads = kWidthMultiple / 2;
    constexpr int kRowStep = kStackThreads / kRowThreads, kTurns = kMostTileRows / kRowStep;
    const int first_row = gpu::thread_index() / kRowThreads;
    for (int pair = gpu::thread_index() % kRowThreads; pair < pairs; pair += kRowThreads) {
      const InputColumn columns[2] = {{2 * pair, stack_.columns, stack_.tripled},
                                      {2 * pair + 1, stack_.columns, stack_.tripled}};
      float values[2 * kTurns];  // all are loaded before any is stored, so that the loads overlap
      POINTOPS_UNROLL
      for (int i = 0; i < 2 * kTurns; ++i) {
        const int row = first_row + i / 2 * kRowStep;
        const bool real = row < stack_.tile_rows && rows[row] >= 0 && columns[i % 2].real;
        values[i] = real ? x[int64_t(rows[row]) * stack_.columns + columns[i % 2].input] : 0.f;
      }
      const auto value = [&](int i) {
        return columns[i % 2].copy == 1 ? Operand<P>::remainder(values[i]) : values[i];
      };
      POINTOPS_UNROLL
      for (int turn = 0; turn < kTurns; ++turn) {
        const int row = first_row + turn * kRowStep;
        if (row < stack_.tile_rows)
          Operand<P>::store_pair(in.row(row), 2 * pair, value(2 * turn), value(2 * turn + 1));
      }
    }
  }

  template <int Side, class Emit>
  POINTOPS_DEVICE void run_tiles(int index, Emit emit) const {
    constexpr int M = Side / 16, N = Side / 8;
    constexpr bool kWhole = Side > kNarrowTile;  // wide tiles are never padded
    const PackedLayer& layer = stack_.layers[index];
    const Activations in = buffer(index);
    const float* bias = layer.bias + cloud * layer.bias_stride;
    const int row_tiles = stack_.tile_rows / Side;
    for (int tile = gpu::warp_index(); tile < row_tiles * (layer.padded_outputs / Side);
         tile += kStackWarps) {
      const int first_row = tile % row_tiles * Side, first_unit = tile / row_tiles * Side;
      float sums[M][N][4];
      multiply<P>(
          {in.row(first_row), in.stride}, layer.from_unit<P>(cloud, first_unit),
          [](int i) { return i; }, sums);
      POINTOPS_UNROLL
      for (int n = 0; n < N; ++n) {
        const int unit = first_unit + fragment_unit(n, 0);
        const bool has_first = kWhole || unit < layer.outputs,
                   has_second = kWhole || unit + 1 < layer.outputs;
        const float first_bias = has_first ? bias[unit] : 0,
                    second_bias = has_second ? bias[unit + 1] : 0;
        POINTOPS_UNROLL
        for (int r = 0; r < 2 * M; ++r) {
          const float* pair = sums[r / 2][n] + r % 2 * 2;
          emit(first_row + fragment_row(r / 2, r % 2), unit, has_first ? pair[0] + first_bias : 0,
               has_second ? pair[1] + second_bias : 0);
        }
      }
    }
  }

  const Stack& stack_;
};

// Writes the last layer's (rows, outputs) result for the rows in the order.
void run_stack(const Context& context, const gpu::Limits& limits, const Stack& stack,
               bool last_relu, float* result);

}  // namespace pointops
