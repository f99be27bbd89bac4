// What kernels in core/ are written on. cpu/lanes.h is this file's twin, and describes it.
#pragma once

#include "core/xyz.h"
#include "cuda/grid.h"

namespace pointops {

using Lanes = float;
using Flags = bool;
using gpu::count_bits;

POINTOPS_INLINE bool any(bool flag) { return flag; }
POINTOPS_INLINE float sum_of_lanes(float value) { return value; }
POINTOPS_INLINE float smallest_lane(float value) { return value; }
POINTOPS_INLINE float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }

POINTOPS_INLINE void prefetch(const void*) {}

template <int Width>
POINTOPS_DEVICE void add_scaled(float (&sums)[Width], const float* row, float scale) {
  POINTOPS_UNROLL
  for (int i = 0; i < Width; ++i) sums[i] += row[i] * scale;
}

// One element. Rows are padded to whole warps with threads whose count is 0, so that a warp can
// vote on a word of flags; they load zeros and store nothing.
struct Span {
  static constexpr int kLanes = 1;
  int64_t y, x, index;
  int count;

  POINTOPS_DEVICE Span before(int64_t end) const { return {y, x, index, count && index < end}; }
  POINTOPS_DEVICE float columns() const { return float(x); }
  POINTOPS_DEVICE float load(const float* first) const { return count ? *first : 0; }
  POINTOPS_DEVICE void store(float value, float* first) const {
    if (count) *first = value;
  }

  template <class ValueOf>
  POINTOPS_DEVICE float collect(ValueOf value_of) const {
    return count ? float(value_of(0)) : 0;
  }

  template <class Take>
  POINTOPS_DEVICE void scatter(float value, Take take) const {
    if (count) take(0, value);
  }

  template <class T>
  POINTOPS_DEVICE Xyz<float> load_triples(const T* first) const {
    return count ? convert<float>(load_xyz(first)) : Xyz<float>{};
  }

  POINTOPS_DEVICE void store_triples(const Xyz<float>& values, float* first) const {
    if (count) store_xyz(values, first);
  }

  POINTOPS_DEVICE bool flags(const uint32_t* row) const { return row[x / 32] >> x % 32 & 1; }

  POINTOPS_DEVICE void set_flags(bool flag, uint32_t* row) const {
    const uint32_t word = gpu::ballot(flag && count);
    if (x % 32 == 0) row[x / 32] = word;
  }
};

// One block. Shared memory holds a word for each warp.
struct Team {
  static constexpr int size = 512, kWarps = size / gpu::kWarp;
  int index;

  POINTOPS_DEVICE void barrier() const { gpu::block_barrier(); }

  template <class T, class Combine>
  POINTOPS_DEVICE T reduce(T value, Combine combine) const {
    const T* of_warps = shared(gpu::reduce_lanes(value, combine));
    T total = of_warps[0];
    for (int warp = 1; warp < kWarps; ++warp) total = combine(total, of_warps[warp]);
    return total;
  }

  POINTOPS_DEVICE int32_t sum_before(int32_t value) const {
    int32_t before = 0;
    for (int mask = 1; mask < gpu::kWarp; mask *= 2) {
      const int32_t other_half = gpu::shuffle_xor(value, mask);
      if (gpu::lane_index() & mask) before += other_half;
      value += other_half;
    }
    const int32_t* of_warps = shared(value);
    for (int warp = 0; warp < gpu::warp_index(); ++warp) before += of_warps[warp];
    return before;
  }

  template <class Body>
  POINTOPS_DEVICE void for_spans(int count, Body body) const {
    for (int x = index; x < count; x += size) body(Span{0, x, x, 1});
  }

 private:
  template <class T>
  POINTOPS_DEVICE const T* shared(T of_warp) const {
    static_assert(sizeof(T) == 4);
    T* words = reinterpret_cast<T*>(gpu::shared_memory());
    barrier();  // the last result has been read
    if (gpu::lane_index() == 0) words[gpu::warp_index()] = of_warp;
    barrier();
    return words;
  }
};

namespace gpu {

template <class Body>
struct InSpans {
  Body body;
  int64_t width, padded;
  const int32_t* actual;

  POINTOPS_DEVICE void operator()(int64_t i) const {
    const Quotient at = divide(i, padded);
    if (actual && at.whole >= *actual) return;
    body(Span{at.whole, at.rest, at.whole * width + at.rest, at.rest < width});
  }
};

template <class Body>
void for_spans(const Context& context, int64_t rows, int64_t width, Body body,
               const int32_t* actual = nullptr, int64_t = 1) {
  const int64_t padded = ceil_div(width, kWarp) * kWarp;
  for_each(context, rows * padded, InSpans<Body>{body, width, padded, actual});
}

template <class Body>
struct InRows {
  Body body;
  const int32_t* actual;

  POINTOPS_DEVICE void operator()(int64_t row) const {
    if (row < *actual) body(row);
  }
};

template <class Body>
void for_rows(const Context& context, int64_t rows, const int32_t* actual, Body body) {
  for_each(context, rows, InRows<Body>{body, actual});
}

template <class Body>
struct AsTeam {
  static constexpr int kThreads = Team::size, kBlocksPerSm = 1;
  Body body;

  POINTOPS_DEVICE void operator()() const { body(Team{thread_index()}); }
};

template <class Body>
void as_team(const Context& context, Body body) {
  launch(context, AsTeam<Body>{body}, 1, 4 * Team::kWarps);
}

}  // namespace gpu
}  // namespace pointops
