// Voxel downsampling. A hash table in global memory keeps the first row of each cell, and a prefix
// sum over those rows numbers the cells in order of first appearance. For the means, rows are
// sorted by cell and summed in row order in double precision, which gives the CPU's bits on every
// run.
#include "core/voxel.h"
#include "cuda/grid.h"
#include "cuda/sort.h"

namespace pointops {
namespace {

constexpr uint32_t kEmpty = 0xffffffff;
constexpr int kLoadsInFlight = 8;  // one thread sums a whole cell, however crowded

// A slot holds some row of its cell, which stands for the key; in the end it holds the first.
template <class T>
struct CellTable {
  const T* rows;
  int64_t stride;
  double voxel_size;
  uint32_t* slots;
  int bits;

  POINTOPS_DEVICE Cell cell_of(int64_t row) const {
    const T* xyz = rows + row * stride;
    return {cell_coordinate(xyz[0], voxel_size), cell_coordinate(xyz[1], voxel_size),
            cell_coordinate(xyz[2], voxel_size)};
  }

  // Returns the slot. The table has more slots than there are rows, so a free one exists.
  POINTOPS_DEVICE int64_t insert(int64_t row, int64_t cloud_begin, int64_t cloud_end) const {
    const Cell cell = cell_of(row);
    const uint32_t hash = hash_cell(cell) + uint32_t(cloud_begin) * 0x9e3779b1;
    for (int64_t slot = hash >> (32 - bits);; slot = (slot + 1) & ((int64_t(1) << bits) - 1)) {
      uint32_t other = gpu::load_fresh(slots + slot);  // spares a crowded cell most atomics
      if (other == kEmpty) other = gpu::compare_and_swap(slots + slot, kEmpty, uint32_t(row));
      if (other == kEmpty) return slot;
      if (other >= cloud_begin && other < cloud_end && same_cell(cell_of(other), cell)) {
        if (row < other) gpu::atomic_min(slots + slot, uint32_t(row));
        return slot;
      }
    }
  }
};

template <class T>
void assign(const Context& context, const T* rows, int64_t stride, const Clouds clouds,
            double voxel_size, int64_t* inverse, int64_t* cell_offsets) {
  const int32_t count = gpu::checked_rows(clouds.rows);
  const int bits = highest_bit(uint32_t(count) | 1) + 2;  // under half full
  const CellTable<T> table{rows, stride, voxel_size,
                           gpu::scratch<uint32_t>(context, int64_t(1) << bits), bits};
  gpu::fill_bytes(context, table.slots, 0xff, sizeof(uint32_t) << bits);
  gpu::for_each(context, count, [=] POINTOPS_LAMBDA(int64_t row) {
    const int64_t cloud = clouds.cloud_of(row);
    const bool present = is_present(load_xyz(rows + row * stride));
    inverse[row] = present ? table.insert(row, clouds.begin(cloud), clouds.begin(cloud + 1)) : -1;
  });
  int32_t* cells_before = gpu::scratch<int32_t>(context, count + 1);
  gpu::for_each(context, count + 1, [=] POINTOPS_LAMBDA(int64_t row) {
    cells_before[row] = row < count && inverse[row] >= 0 && table.slots[inverse[row]] == row;
  });
  gpu::exclusive_sum(context, cells_before, count + 1);
  gpu::for_each(context, larger<int64_t>(count, clouds.count + 1), [=] POINTOPS_LAMBDA(int64_t i) {
    if (i < count && inverse[i] >= 0) inverse[i] = cells_before[table.slots[inverse[i]]];
    if (i <= clouds.count) cell_offsets[i] = cells_before[clouds.begin(i)];
  });
}

template <class T>
void average(const Context& context, const T* rows, int32_t count, int64_t width,
             const int64_t* inverse, int64_t cells, T* means) {
  if (cells == 0) return;
  uint32_t* keys = gpu::scratch<uint32_t>(context, count);
  uint32_t* sorted_keys = gpu::scratch<uint32_t>(context, count);
  int32_t* numbers = gpu::scratch<int32_t>(context, count);
  int32_t* members = gpu::scratch<int32_t>(context, count);
  int32_t* starts = gpu::scratch<int32_t>(context, cells + 1);
  gpu::for_each(context, count, [=] POINTOPS_LAMBDA(int64_t row) {
    keys[row] = uint32_t(inverse[row] < 0 ? cells : inverse[row]);
    numbers[row] = int32_t(row);
  });
  gpu::sort_pairs(context, keys, numbers, count, highest_bit(uint32_t(cells)) + 1, sorted_keys,
                  members);
  gpu::for_each(context, count + 1, [=] POINTOPS_LAMBDA(int64_t i) {
    const int64_t cell = i < count ? sorted_keys[i] : cells;
    if (i == 0 || sorted_keys[i - 1] != cell) starts[cell] = int32_t(i);
  });
  gpu::for_each(context, cells * width, [=] POINTOPS_LAMBDA(int64_t i) {
    const gpu::Quotient cell = gpu::divide(i, width);
    const int32_t begin = starts[cell.whole], end = starts[cell.whole + 1];
    double sum = 0;
    for (int32_t first = begin; first < end; first += kLoadsInFlight) {
      T values[kLoadsInFlight];
      POINTOPS_UNROLL
      for (int j = 0; j < kLoadsInFlight; ++j)
        values[j] = rows[members[smaller(first + j, end - 1)] * width + cell.rest];
      POINTOPS_UNROLL
      for (int j = 0; j < kLoadsInFlight; ++j) sum += first + j < end ? values[j] : T(0);
    }
    means[i] = T(sum / (end - begin));
  });
}

}  // namespace

void voxel_assign(const Context& context, const Tensor& points, const Tensor& offsets,
                  double voxel_size, const Tensor& inverse, const Tensor& cell_offsets) {
  dispatch<float, double>(points, [&](auto real) {
    assign(context, points.as<decltype(real)>(), points.size(2), clouds_of(points, offsets),
           voxel_size, inverse.as<int64_t>(), cell_offsets.as<int64_t>());
  });
}
POINTOPS_BIND(voxel_assign);

void voxel_average(const Context& context, const Tensor& points, const Tensor& inverse,
                   const Tensor& means) {
  dispatch<float, double>(points, [&](auto real) {
    using T = decltype(real);
    average(context, points.as<T>(), gpu::checked_rows(inverse.elements()), points.size(2),
            inverse.as<int64_t>(), means.size(0), means.as<T>());
  });
}
POINTOPS_BIND(voxel_average);

}  // namespace pointops
