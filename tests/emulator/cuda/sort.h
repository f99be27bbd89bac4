// The CPU twin of csrc/cuda/sort.h.
#pragma once

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "cuda/gpu.h"

namespace pointops::gpu {

template <class Item, class Less>
void sort(const Context&, Item* items, int32_t count, Less less) {
  std::reverse(items, items + count);  // CUB does not promise to keep equal items in order
  std::stable_sort(items, items + count, less);
}

template <class Key>
void sort_pairs(const Context&, const Key* keys, const int32_t* values, int32_t count, int bits,
                Key* sorted_keys, int32_t* sorted_values) {
  const int unused = 8 * sizeof(Key) - bits;
  std::vector<int32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int32_t a, int32_t b) { return keys[a] << unused < keys[b] << unused; });
  for (int32_t i = 0; i < count; ++i)
    sorted_keys[i] = keys[order[i]], sorted_values[i] = values[order[i]];
}

template <class T>
void exclusive_sum(const Context&, T* values, int32_t count) {
  T sum = 0;
  for (int32_t i = 0; i < count; ++i) sum += std::exchange(values[i], sum);
}

}  // namespace pointops::gpu
