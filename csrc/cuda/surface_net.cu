// surface-net's matrix product in float32, and then the rest from core/cells.
//
// A block makes 32 cells by 32 outputs. Shared memory holds 64 terms of their sums at a time: the
// inputs, gathered through the taps, and the weights. A level has few cells, so the block's four
// groups of threads each take a quarter of the terms. A thread sums 4 x 4 in registers.
#include "core/cells/lattice.h"
#include "cuda/lanes.h"

namespace pointops {
namespace {

struct Multiply {
  static constexpr int kThreads = 256, kBlocksPerSm = 2;
  static constexpr int kSide = 32, kTerms = 64, kGroups = 4, kOwn = 4;
  static constexpr int kInputRow =
      kTerms + 1;  // rows that a warp reads together lie in different banks
  static constexpr int kSharedFloats = kSide * kInputRow + kTerms * kSide;
  static_assert(kGroups * kSide * kSide <= kSharedFloats);
  CellLayer layer;
  int panels;

  POINTOPS_DEVICE void operator()() const {
    const int count = *layer.rows.count, thread = gpu::thread_index();
    const int first = int(gpu::block_index() / panels) * kSide,
              column = int(gpu::block_index() % panels) * kSide;
    if (first >= count) return;
    float* inputs = reinterpret_cast<float*>(gpu::shared_memory());
    float* weights = inputs + kSide * kInputRow;
    const int group = thread / 64, own_row = thread % 64 / 8 * kOwn, own_column = thread % 8 * kOwn;
    float sums[kOwn][kOwn] = {};
    for (int start = 0; start < layer.tap_count() * layer.inputs; start += kTerms) {
      stage(first, count, column, start, inputs, weights);
      gpu::block_barrier();
      POINTOPS_UNROLL
      for (int step = 0; step < kTerms / kGroups; ++step) {
        const int term = group * (kTerms / kGroups) + step;
        POINTOPS_UNROLL
        for (int i = 0; i < kOwn; ++i) {
          const float input = inputs[(own_row + i) * kInputRow + term];
          POINTOPS_UNROLL
          for (int j = 0; j < kOwn; ++j)
            sums[i][j] = fmaf(input, weights[term * kSide + own_column + j], sums[i][j]);
        }
      }
      gpu::block_barrier();
    }
    float* partial = inputs;
    POINTOPS_UNROLL
    for (int i = 0; i < kOwn * kOwn; ++i) {
      partial[(group * kSide + own_row + i / kOwn) * kSide + own_column + i % kOwn] =
          sums[i / kOwn][i % kOwn];
    }
    gpu::block_barrier();
    for (int i = thread; i < kSide * kSide; i += kThreads) {
      const int cell = first + i / kSide, output = column + i % kSide;
      if (cell >= count || output >= layer.outputs) continue;
      float* target = layer.output + int64_t(cell) * layer.outputs + output;
      float result = layer.bias()[output];
      for (int g = 0; g < kGroups; ++g) result += partial[g * kSide * kSide + i];
      if (layer.ending == CellLayer::kAdded) result += *target;
      *target = layer.ending == CellLayer::kRelu ? larger(0.f, result) : result;
    }
  }

  // What lies past any end is zero.
  POINTOPS_DEVICE void stage(int first, int count, int column, int start, float* inputs,
                             float* weights) const {
    const int thread = gpu::thread_index(), terms = layer.tap_count() * layer.inputs;
    const int term = start + thread % kTerms, tap = term / layer.inputs,
              channel = term - tap * layer.inputs;
    POINTOPS_UNROLL
    for (int round = 0; round < kSide * kTerms / kThreads; ++round) {
      const int row = round * (kThreads / kTerms) + thread / kTerms, cell = first + row;
      int source = -1;
      if (cell < count && term < terms)
        source = layer.taps ? layer.taps[int64_t(kTaps) * cell + tap] : cell;
      inputs[row * kInputRow + thread % kTerms] =
          source < 0 ? 0 : layer.input[int64_t(source) * layer.inputs + channel];

      const int i = round * kThreads + thread, k = start + i / kSide, output = column + i % kSide;
      weights[i] = k < terms && output < layer.stride()
                       ? layer.weights[int64_t(k) * layer.stride() + output]
                       : 0;
    }
  }
};

void apply(const Context& context, const CellLayer& layer) {
  const int panels = int(ceil_div(layer.outputs, Multiply::kSide));
  gpu::launch(context, Multiply{layer, panels},
              ceil_div(layer.rows.capacity, Multiply::kSide) * panels,
              Multiply::kSharedFloats * sizeof(float));
}

}  // namespace
}  // namespace pointops

#include "core/cells/network.h"
