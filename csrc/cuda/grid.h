// Scratch memory, element-wise launches and warp reductions, on top of gpu.h.
#pragma once

#include "cuda/gpu.h"

namespace pointops::gpu {

constexpr int kWarp = 32;

POINTOPS_DEVICE int lane_index() { return thread_index() % kWarp; }
POINTOPS_DEVICE int warp_index() { return thread_index() / kWarp; }
POINTOPS_DEVICE bool any_lane(bool vote) { return ballot(vote) != 0; }

template <class T>
POINTOPS_DEVICE T from_lane(T value, int lane) {
  return shuffle_xor(value, lane_index() ^ lane);
}

// Combines the lanes whose numbers differ only in the bits from `first` up, and tells each of them.
template <class T, class Combine>
POINTOPS_DEVICE T reduce_lanes(T value, Combine combine, int first = 1) {
  POINTOPS_UNROLL
  for (int mask = first; mask < kWarp; mask *= 2) value = combine(value, shuffle_xor(value, mask));
  return value;
}

template <class T>
POINTOPS_DEVICE T warp_min(T value) {
  return reduce_lanes(value, [](T a, T b) { return smaller(a, b); });
}

// From torch's allocator, aligned for any load.
template <class T>
T* scratch(const Context& context, int64_t count) {
  return reinterpret_cast<T*>(context.allocate(count * sizeof(T)));
}

template <class T>
T* zeros(const Context& context, int64_t count) {
  T* data = scratch<T>(context, count);
  fill_bytes(context, data, 0, count * sizeof(T));
  return data;
}

// Rows are sorted and listed with 32-bit numbers. Everything derived from them has 64 bits.
inline int32_t checked_rows(int64_t rows) {
  constexpr int64_t kLimit = 2'000'000'000;
  if (rows > kLimit) throw std::invalid_argument("one CUDA call takes at most 2,000,000,000 rows");
  return int32_t(rows);
}

template <class Body>
struct ForEach {
  static constexpr int kThreads = 256, kBlocksPerSm = 1;
  int64_t count;
  Body body;

  POINTOPS_DEVICE void operator()() const {
    const int64_t index = block_index() * kThreads + thread_index();
    if (index < count) body(index);
  }
};

// body(index), on a thread each.
template <class Body>
void for_each(const Context& context, int64_t count, Body body) {
  launch(context, ForEach<Body>{count, body}, ceil_div(count, ForEach<Body>::kThreads));
}

// A 64-bit division is a long subroutine, and nearly every index fits 32 bits.
struct Quotient {
  int64_t whole, rest;
};

POINTOPS_DEVICE Quotient divide(int64_t index, int64_t size) {
  const int64_t whole = (index | size) >> 32 ? index / size : uint32_t(index) / uint32_t(size);
  return {whole, index - whole * size};
}

}  // namespace pointops::gpu

// Kernels in core/ know this file and its twin, cpu/grid.h, by one name.
namespace pointops {
namespace grid = gpu;
}
