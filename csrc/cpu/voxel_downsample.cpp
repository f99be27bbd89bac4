// Voxel downsampling with hash tables that number cells in order of first appearance.
//
// Each thread numbers the cells of its own run of points. The later tables are then merged into the
// first, in order, which gives the numbers of a single pass. Means are summed in double precision
// in row order, so they do not depend on the threads either.
#include <deque>
#include <memory_resource>
#include <utility>
#include <vector>

#include "core/voxel.h"
#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "kernel.h"

namespace pointops {
namespace {

constexpr int kBatch = 128;  // points whose cells and hashes are computed by vector loops at a time

// Open addressing, mostly empty: a probe that misses is a mispredicted branch. Slots hold
// the hash too, so a miss reads no cell, and growing reads and writes the slots in order.
class alignas(64) CellTable {  // threads share no cache line
 public:
  CellTable(char* block, size_t bytes) : memory_(block, bytes) {}

  const std::pmr::vector<Cell>& cells() const { return cells_; }

  POINTOPS_INLINE void prefetch(uint32_t hash) const {
    __builtin_prefetch(&slots_[hash >> shift_]);
  }

  POINTOPS_INLINE int32_t number(const Cell& cell, uint32_t hash) {
    size_t i = hash >> shift_;
    for (; slots_[i].number >= 0; i = next(i)) {
      if (slots_[i].hash == hash && same_cell(cells_[slots_[i].number], cell))
        return slots_[i].number;
    }
    const int32_t added = int32_t(cells_.size());
    slots_[i] = {hash, added};
    cells_.push_back(cell);
    if (cells_.size() > most_ && shift_ > 0) grow();
    return added;
  }

 private:
  struct Slot {
    uint32_t hash = 0;
    int32_t number = -1;
  };

  size_t next(size_t slot) const { return (slot + 1) & (slots_.size() - 1); }

  std::pmr::vector<Slot> empty_slots() { return {size_t(1) << (32 - shift_), Slot{}, &memory_}; }

  __attribute__((noinline)) void grow() {
    constexpr size_t kCachedSlots = 1 << 16;  // beyond these, misses cost more than probes
    shift_ -= 2;
    const auto old = std::exchange(slots_, empty_slots());
    most_ = slots_.size() / (slots_.size() > kCachedSlots ? 2 : 4);
    cells_.reserve(most_ + 1);
    for (const Slot& slot : old) {
      if (slot.number < 0) continue;
      size_t i = slot.hash >> shift_;
      while (slots_[i].number >= 0) i = next(i);
      slots_[i] = slot;
    }
  }

  std::pmr::monotonic_buffer_resource memory_;
  int shift_ = 22;  // a slot is the high 32 - shift_ bits of a hash
  std::pmr::vector<Slot> slots_ = empty_slots();
  size_t most_ = slots_.size() / 4;
  std::pmr::vector<Cell> cells_{&memory_};
};

template <class T>
void number_cells(const T* rows, int64_t count, int64_t stride, double voxel_size, CellTable& table,
                  int64_t* numbers) {
  for (int64_t first = 0; first < count; first += kBatch) {
    const int size = int(std::min<int64_t>(kBatch, count - first));
    alignas(64) T xyz[3][kBatch];
    alignas(64) double cell[3][kBatch];
    alignas(64) uint32_t hash[kBatch];
    alignas(64) int32_t present[kBatch];
    for (int i = 0; i < size; ++i) {
      for (int axis = 0; axis < 3; ++axis) xyz[axis][i] = rows[(first + i) * stride + axis];
    }
    for (int i = 0; i < size; ++i) {
      for (int axis = 0; axis < 3; ++axis)
        cell[axis][i] = cell_coordinate(xyz[axis][i], voxel_size);
      hash[i] = hash_cell({cell[0][i], cell[1][i], cell[2][i]});
      present[i] = is_present<T>({xyz[0][i], xyz[1][i], xyz[2][i]});
    }
    for (int i = 0; i < size; ++i) table.prefetch(hash[i]);
    for (int i = 0; i < size; ++i) {
      numbers[first + i] =
          present[i] ? table.number({cell[0][i], cell[1][i], cell[2][i]}, hash[i]) : -1;
    }
  }
}

// Writes each row's cell number within its cloud, and returns the number of cells.
template <class T>
int64_t assign_cloud(int threads, const T* rows, int64_t count, int64_t stride, double voxel_size,
                     int64_t* numbers) {
  const Parts parts(threads, count, kElementGrain);
  // The tables grow inside one block. glibc keeps that between calls, up to 32 MB, where it would
  // give many small ones back to the system, and faulting them in again triples the time.
  const int64_t share = std::min<int64_t>(256 * count + (1 << 14), 30 << 20) / parts.count;
  const std::unique_ptr<char[]> block(new char[share * parts.count]);
  std::deque<CellTable> tables;
  for (int64_t part = 0; part < parts.count; ++part)
    tables.emplace_back(&block[part * share], share);
  parallel_parts(threads, parts, [&](int64_t part, int64_t begin, int64_t end) {
    number_cells(rows + begin * stride, end - begin, stride, voxel_size, tables[part],
                 numbers + begin);
  });
  std::vector<std::vector<int32_t>> merged(parts.count, {-1});  // entry i + 1 renames cell i
  for (int64_t part = 1; part < parts.count; ++part) {
    constexpr size_t kAhead = 16;
    const auto& cells = tables[part].cells();
    for (size_t i = 0; i < cells.size(); ++i) {
      const Cell& cell = cells[i];
      tables[0].prefetch(hash_cell(cells[std::min(i + kAhead, cells.size() - 1)]));
      merged[part].push_back(tables[0].number(cell, hash_cell(cell)));
    }
  }
  parallel_parts(threads, parts, [&](int64_t part, int64_t begin, int64_t end) {
    if (part == 0) return;
    const int32_t* renamed = merged[part].data() + 1;
    for (int64_t row = begin; row < end; ++row) numbers[row] = renamed[numbers[row]];
  });
  return tables[0].cells().size();
}

// Columns is the row width, or 0 for one not known at compile time.
template <int Columns, class T>
void average(const T* rows, int64_t count, int64_t width, const int64_t* inverse, int64_t cells,
             T* means) {
  if (Columns) width = Columns;
  Buffer<double> sums(cells * (width + 1));  // each cell's sums, then its count
  std::fill_n(sums.data(), cells * (width + 1), 0.0);
  for (int64_t row = 0; row < count; ++row) {
    if (inverse[row] < 0) continue;
    double* __restrict sum = &sums[inverse[row] * (width + 1)];
    for (int64_t column = 0; column < width; ++column) sum[column] += rows[row * width + column];
    sum[width] += 1;
  }
  for (int64_t cell = 0; cell < cells; ++cell) {
    const double* sum = &sums[cell * (width + 1)];
    for (int64_t column = 0; column < width; ++column) {
      means[cell * width + column] = T(sum[column] / sum[width]);
    }
  }
}

}  // namespace

// voxel_downsample in two steps, between which Python learns the size of the result.
// inverse (B, N) int64; cell_offsets (clouds + 1) int64; means (cells, C) T.
void voxel_assign(const Context& context, const Tensor& points, const Tensor& offsets,
                  double voxel_size, const Tensor& inverse, const Tensor& cell_offsets) {
  const Clouds clouds = clouds_of(points, offsets);
  const int64_t stride = points.size(2);
  int64_t *numbers = inverse.as<int64_t>(), *starts = cell_offsets.as<int64_t>();
  prefer_huge_pages(numbers, clouds.rows * sizeof(int64_t));
  dispatch<float, double>(points, [&](auto real) {
    parallel_clouds(context.threads, clouds, [&](int64_t cloud, int threads) {
      const int64_t first = clouds.begin(cloud);
      starts[cloud + 1] = assign_cloud(threads, points.as<decltype(real)>() + first * stride,
                                       clouds.size(cloud), stride, voxel_size, numbers + first);
    });
  });
  starts[0] = 0;
  for (int64_t cloud = 0; cloud < clouds.count; ++cloud) starts[cloud + 1] += starts[cloud];
  parallel_for(context.threads, clouds.count, [&](int64_t cloud) {
    const int64_t start = starts[cloud], end = clouds.begin(cloud + 1);
    if (start == 0) return;
    for (int64_t row = clouds.begin(cloud); row < end; ++row)
      numbers[row] += numbers[row] < 0 ? 0 : start;
  });
}
POINTOPS_BIND(voxel_assign);

void voxel_average(const Context&, const Tensor& points, const Tensor& inverse,
                   const Tensor& means) {
  dispatch<float, double>(points, [&](auto real) {
    using T = decltype(real);
    const int64_t width = points.size(2);
    const auto kernel = width == 3 ? average<3, T> : width == 6 ? average<6, T> : average<0, T>;
    kernel(points.as<T>(), inverse.elements(), width, inverse.as<int64_t>(), means.size(0),
           means.as<T>());
  });
}
POINTOPS_BIND(voxel_average);

}  // namespace pointops
