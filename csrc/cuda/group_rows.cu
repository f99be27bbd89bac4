// Orders a cloud's rows so that each tile holds similar ones: one radix sort by (cloud, masked,
// Morton code of the first few columns). The order changes only the speed of the layers that use
// it.
#include "cuda/grid.h"
#include "cuda/sort.h"

namespace pointops {
namespace {

constexpr int kMostColumns = 8;
constexpr int kCodeBits = 42;  // seven bits for each of six columns; a pass of the sort takes eight

// The largest sortable(x) and sortable(-x) of each column, over finite values in unmasked rows.
struct Extents {
  static constexpr int kThreads = 256, kBlocksPerSm = 1;
  static constexpr int kRowsPerThread = 8;  // keeps the atomics few
  const float* x;
  const bool* mask;
  int64_t rows, stride;
  int columns;
  uint32_t* extents;

  POINTOPS_DEVICE void operator()() const {
    const int64_t first = gpu::block_index() * kThreads * kRowsPerThread + gpu::thread_index();
    for (int column = 0; column < columns; ++column) {
      float low = INFINITY, negated_high = INFINITY;
      for (int64_t row = first; row < smaller(first + kThreads * kRowsPerThread, rows);
           row += kThreads) {
        const float value = x[row * stride + column];
        if ((mask && !mask[row]) || !is_finite(value)) continue;
        low = smaller(low, value), negated_high = smaller(negated_high, -value);
      }
      low = gpu::warp_min(low), negated_high = gpu::warp_min(negated_high);
      if (gpu::lane_index() < 2) {
        gpu::atomic_max(extents + 2 * column + gpu::lane_index(),
                        sortable(gpu::lane_index() ? -low : -negated_high));
      }
    }
  }
};

// Cubic cells over the extents, with `bits` for each column. NaN goes to the first cell.
POINTOPS_DEVICE uint64_t morton_code(const float* row, const uint32_t* extents, int columns,
                                     int bits) {
  float widest = 0;
  for (int i = 0; i < columns; ++i)
    widest = larger(from_sortable(extents[2 * i]) + from_sortable(extents[2 * i + 1]), widest);
  uint64_t code = 0;
  for (int i = 0; i < columns; ++i) {
    const float scaled = (row[i] + from_sortable(extents[2 * i + 1])) / widest * float(1 << bits);
    const uint64_t cell = uint32_t(smaller(larger(scaled, 0.f), float((1 << bits) - 1)));
    for (int bit = 0; bit < bits; ++bit) code |= (cell >> bit & 1) << (bit * columns + i);
  }
  return code;
}

}  // namespace

void group_rows(const Context& context, const Tensor& x, const Tensor& offsets, const Tensor& mask,
                int64_t weights, const Tensor& order) {
  const Clouds clouds = clouds_of(x, offsets);
  const int32_t count = gpu::checked_rows(clouds.rows);
  if (count == 0) return;
  const float* rows = x.as<float>();
  const bool* present = mask.as<bool>();
  const int64_t stride = x.size(2);
  const int cloud_bits = clouds.count > 1 ? highest_bit(uint64_t(clouds.count - 1)) + 1 : 0;
  const bool by_similarity = weights >= kFewestWeightsToGroup;
  const int columns = by_similarity ? int(smaller<int64_t>(stride, kMostColumns)) : 0;
  const int bits = columns ? smaller(smaller(kCodeBits, 63 - cloud_bits) / columns, 16) : 0;

  uint32_t* extents = gpu::zeros<uint32_t>(context, 2 * columns);
  if (columns) {
    gpu::launch(context, Extents{rows, present, count, stride, columns, extents},
                ceil_div(count, Extents::kThreads * Extents::kRowsPerThread));
  }
  const bool sorting = columns || present;
  uint64_t* keys = gpu::scratch<uint64_t>(context, count);
  int32_t* listed = sorting ? gpu::scratch<int32_t>(context, count) : order.as<int32_t>();
  gpu::for_each(context, count, [=] POINTOPS_LAMBDA(int64_t row) {
    const int64_t cloud = clouds.cloud_of(row);
    const bool masked = present && !present[row];
    keys[row] = uint64_t(2 * cloud + masked) << (columns * bits) |
                morton_code(rows + row * stride, extents, columns, bits);
    listed[row] = masked ? -1 : int32_t(row - clouds.begin(cloud));
  });
  if (sorting) {
    gpu::sort_pairs(context, keys, listed, count, cloud_bits + 1 + columns * bits,
                    gpu::scratch<uint64_t>(context, count), order.as<int32_t>());
  }
}
POINTOPS_BIND(group_rows);

}  // namespace pointops
