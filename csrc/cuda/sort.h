// Sorts and scans, from CUB. tests/emulator/cuda/sort.h is this file's twin.
#pragma once

#include <cuda_runtime.h>

// On sm_90 and newer, CUB lets each kernel of its merge sort start before the last has finished,
// and some versions then read too early (NVIDIA/cccl issue 5297). Not all of them have a switch for
// that.
#define cudaLaunchAttributeProgrammaticStreamSerialization cudaLaunchAttributeIgnore

#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "cuda/gpu.h"

namespace pointops::gpu {

// CUB is called twice: to learn how much scratch it needs, and to run.
template <class Algorithm>
void run_cub(const Context& context, Algorithm algorithm) {
  const cudaStream_t stream = enter(context);
  size_t bytes = 0;
  check(algorithm(nullptr, bytes, stream));
  check(algorithm(reinterpret_cast<void*>(context.allocate(bytes + 1)), bytes, stream));
}

template <class Item, class Less>
void sort(const Context& context, Item* items, int32_t count, Less less) {
  run_cub(context, [&](void* scratch, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceMergeSort::SortKeys(scratch, bytes, items, count, less, stream);
  });
}

// Stable, by the low `bits` of the keys.
template <class Key>
void sort_pairs(const Context& context, const Key* keys, const int32_t* values, int32_t count,
                int bits, Key* sorted_keys, int32_t* sorted_values) {
  run_cub(context, [&](void* scratch, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, sorted_keys, values, sorted_values,
                                           count, 0, bits, stream);
  });
}

// Replaces each value by the sum of those before it.
template <class T>
void exclusive_sum(const Context& context, T* values, int32_t count) {
  run_cub(context, [&](void* scratch, size_t& bytes, cudaStream_t stream) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, values, values, count, stream);
  });
}

}  // namespace pointops::gpu
