// Sizes a stack's tiles, and packs all its weights as operands (tile.h) in one launch.
#include "cuda/stack.h"

namespace pointops {
namespace {

constexpr int64_t kWidestLayer = 1 << 20;  // keeps byte offsets within a tile to 32 bits

// A thread makes one word.
template <Precision P>
struct PackWeights {
  static constexpr int kThreads = 256, kBlocksPerSm = 1;
  struct Source {
    const float* weight;
    int inputs, outputs, padded_outputs, chunks;
    int64_t first_word;
  };
  Source sources[kMaxLayers];
  int depth;
  bool tripled;
  int64_t words;
  uint32_t* packed;

  POINTOPS_DEVICE void operator()() const {
    constexpr int kChunkWords = Operand<P>::kChunkBytes / 4, kPerWord = 4 / Operand<P>::kBytes;
    const int64_t index = gpu::block_index() * kThreads + gpu::thread_index();
    if (index >= words) return;
    int layer = 0;
    while (layer + 1 < depth && index >= sources[layer + 1].first_word) ++layer;
    const Source& source = sources[layer];
    const int64_t word = index - source.first_word;
    const gpu::Quotient chunk = gpu::divide(word / kChunkWords, source.padded_outputs);
    const gpu::Quotient cloud = gpu::divide(chunk.whole, source.chunks);
    const int64_t unit = chunk.rest;
    const int64_t column =
        (cloud.rest * kChunkWords + Operand<P>::source_word(int(word % kChunkWords))) * kPerWord;
    packed[index] = Operand<P>::word([&](int i) {
      const InputColumn at(int(column) + i, source.inputs, tripled && layer == 0);
      if (unit >= source.outputs || !at.real) return 0.f;
      const float weight =
          source.weight[(cloud.whole * source.outputs + unit) * source.inputs + at.input];
      return at.copy == 2 ? Operand<P>::remainder(weight) : weight;
    });
  }
};

int padded(int64_t width) {
  if (width > kWidestLayer) throw std::invalid_argument("CUDA layers have at most 1,048,576 units");
  return int(ceil_div(width, kWidthMultiple) * kWidthMultiple);
}

// Returns whether the buffers fit shared memory.
bool size_tiles(Stack& stack, const std::vector<Tensor>& weights, const gpu::Limits& limits,
                int reserved_bytes, int blocks_per_sm) {
  with_precision(stack.precision, [&](auto precision) {
    stack.buffer_stride[0] = stack.buffer_stride[1] = 0;
    for (int i = 0; i < stack.depth; ++i) {
      using Stored = Operand<decltype(precision)::value>;
      const int bytes = padded(weights[i].size(2)) * Stored::kBytes;
      stack.layers[i].chunks = bytes / Stored::kChunkBytes;
      stack.buffer_stride[i % 2] = larger(stack.buffer_stride[i % 2], bytes + kRowPadding);
    }
  });
  constexpr int kSystemBytes = 1024;  // taken from shared memory for each further block
  const auto fit = [&](int blocks) {
    return blocks * (stack.shared_bytes() + reserved_bytes + kSystemBytes) <=
           limits.shared_bytes + kSystemBytes;
  };
  // Smaller tiles also serve calls too small to fill the card, and clouds too small to fill a tile.
  for (stack.tile_rows = kMostTileRows; stack.tile_rows > kNarrowTile; stack.tile_rows /= 2) {
    const bool filled = stack.tiles() >= limits.multiprocessors &&
                        2 * stack.clouds.rows > stack.tile_rows * stack.clouds.count;
    if (filled && fit(blocks_per_sm)) break;
  }
  return fit(1);
}

template <Precision P>
void pack(const Context& context, Stack& stack, const std::vector<Tensor>& weights,
          const std::vector<Tensor>& biases) {
  PackWeights<P> kernel{{}, stack.depth, stack.tripled, 0, nullptr};
  for (int i = 0; i < stack.depth; ++i) {
    PackedLayer& layer = stack.layers[i];
    layer.outputs = int(weights[i].size(1));
    layer.padded_outputs = padded(layer.outputs);
    layer.bias = biases[i].as<float>();
    layer.bias_stride = biases[i].batch_stride();
    const int64_t bytes = int64_t(layer.padded_outputs) * layer.chunks * Operand<P>::kChunkBytes;
    layer.weight_stride = weights[i].size(0) > 1 ? bytes : 0;
    kernel.sources[i] = {weights[i].as<float>(), int(weights[i].size(2)),
                         layer.outputs,          layer.padded_outputs,
                         layer.chunks,           kernel.words};
    kernel.words += weights[i].size(0) * bytes / 4;
  }
  kernel.packed = gpu::scratch<uint32_t>(context, kernel.words);
  for (int i = 0; i < stack.depth; ++i) {
    stack.layers[i].weights =
        reinterpret_cast<const char*>(kernel.packed + kernel.sources[i].first_word);
  }
  gpu::launch(context, kernel, ceil_div(kernel.words, kernel.kThreads));
}

}  // namespace

Stack make_stack(const Context& context, const gpu::Limits& limits, const Tensor& x,
                 const Clouds& clouds, const int32_t* order, const std::vector<Tensor>& weights,
                 const std::vector<Tensor>& biases, Precision precision, int reserved_bytes,
                 int blocks_per_sm) {
  if (weights.size() > kMaxLayers) throw std::logic_error("too many layers for one call");
  Stack stack{};
  stack.precision = limits.tensor_cores ? precision : kFloat32;
  stack.depth = int(weights.size());
  stack.x = x.as<float>();
  stack.columns = int(x.size(2));
  stack.clouds = clouds;
  stack.order = order;
  stack.row_step = 1;
  if (!size_tiles(stack, weights, limits, reserved_bytes, blocks_per_sm)) {
    stack.precision = kFloat32;
    size_tiles(stack, weights, limits, reserved_bytes, blocks_per_sm);
    stack.global_buffers =
        gpu::scratch<char>(context, 2 * limits.multiprocessors * stack.buffer_bytes());
  }
  // A lone layer is not tripled, as the pool's bounds read its input one column each.
  stack.tripled =
      stack.precision != kFloat32 && stack.depth > 1 && 3 * stack.columns <= kWidthMultiple;
  with_precision(stack.precision, [&](auto operand) {
    pack<decltype(operand)::value>(context, stack, weights, biases);
  });
  return stack;
}

}  // namespace pointops
