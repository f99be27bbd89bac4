// surface-net's matrix product, which is most of its time, and then the rest from core/cells.
//
// A block of cells by a panel of outputs is summed in registers. Each step loads a row of the
// panel's weights and broadcasts one input of each cell, straight from the row that its tap names.
#include "core/cells/lattice.h"
#include "cpu/lanes.h"

namespace pointops {
namespace {

constexpr int kMostInputs = 2048;
alignas(64) const float kZeros[kMostInputs] = {};
constexpr bool kHas32Registers = kVectorBytes == 64;
constexpr int kTaskCells = 12;  // a multiple of each block

template <int Cells, int Vectors>
void multiply_block(const CellLayer& layer, int32_t first, int32_t end, int column) {
  Lanes sums[Cells][Vectors];
  POINTOPS_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    POINTOPS_UNROLL
    for (int i = 0; i < Cells; ++i)
      sums[i][v] = Lanes::load(layer.bias() + column + v * Lanes::kLanes);
  }
  const float* weights = layer.weights + column;
  const int64_t stride = layer.stride(), inputs = layer.inputs;
  for (int tap = 0; tap < layer.tap_count(); ++tap) {
    const float* rows[Cells];
    POINTOPS_UNROLL
    for (int i = 0; i < Cells; ++i) {
      const int64_t cell = smaller(first + i, end - 1),
                    source = layer.taps ? layer.taps[kTaps * cell + tap] : cell;
      rows[i] = source < 0 ? kZeros : layer.input + source * inputs;
    }
    for (int64_t k = 0; k < inputs; ++k, weights += stride) {
      Lanes panel[Vectors];
      POINTOPS_UNROLL
      for (int v = 0; v < Vectors; ++v) panel[v] = Lanes::load(weights + v * Lanes::kLanes);
      POINTOPS_UNROLL
      for (int i = 0; i < Cells; ++i) {
        const Lanes input(rows[i][k]);
        POINTOPS_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[i][v] = multiply_add(input, panel[v], sums[i][v]);
      }
    }
  }
  POINTOPS_UNROLL
  for (int i = 0; i < Cells; ++i) {
    POINTOPS_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const int at = column + v * Lanes::kLanes, count = first + i < end ? layer.outputs - at : 0;
      float* target = layer.output + int64_t(smaller(first + i, end - 1)) * layer.outputs + at;
      Lanes result = sums[i][v];
      if (layer.ending == CellLayer::kAdded) result = result + load_first(target, count);
      if (layer.ending == CellLayer::kRelu) result = larger(Lanes(0.f), result);
      store_first(result, target, count);
    }
  }
}

// Threads take consecutive tasks, panel by panel, so that a panel's weights stay in their cache.
template <int Cells, int Vectors>
void multiply(const Context& context, const CellLayer& layer) {
  constexpr int kPanel = Vectors * Lanes::kLanes;
  const int32_t count = *layer.rows.count;
  const int64_t blocks = ceil_div(count, kTaskCells), panels = ceil_div(layer.outputs, kPanel);
  parallel_rows(context.threads, panels * blocks, layer.tap_count() * layer.inputs * 8,
                [&](int64_t task) {
                  const int32_t begin = int32_t(task % blocks * kTaskCells),
                                end = smaller(begin + kTaskCells, count);
                  for (int32_t first = begin; first < end; first += Cells) {
                    multiply_block<Cells, Vectors>(layer, first, end, int(task / blocks) * kPanel);
                  }
                });
}

void apply(const Context& context, const CellLayer& layer) {
  if constexpr (kHas32Registers) {
    if (layer.stride() % 64 == 0) return multiply<6, 4>(context, layer);
    if (layer.stride() % 32 == 0) return multiply<12, 2>(context, layer);
    multiply<12, 1>(context, layer);
  } else {
    multiply<6, 2>(context, layer);
  }
}

}  // namespace
}  // namespace pointops

#include "core/cells/network.h"
