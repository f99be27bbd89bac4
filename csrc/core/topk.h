// Sorting networks for keeping the k smallest keys in registers. They have no branch and no
// run-time index, so each SIMD lane or CUDA thread can hold a list of its own. A key type provides
// `order(a, b)`, which leaves the smaller in `a`, or for insert_key just `<`. N is a power of two.
#pragma once

#include "core/scalar.h"

namespace pointops {

// Batcher's odd-even merge of the two sorted halves of keys[Begin], keys[Begin + Step], ...
template <int Begin, int N, int Step, class Key>
POINTOPS_INLINE void merge_halves(Key* keys) {
  if constexpr (2 * Step >= N) {
    order(keys[Begin], keys[Begin + Step]);
  } else {
    merge_halves<Begin, N, 2 * Step>(keys);
    merge_halves<Begin + Step, N, 2 * Step>(keys);
    POINTOPS_UNROLL
    for (int i = Step; i + Step < N; i += 2 * Step) order(keys[Begin + i], keys[Begin + i + Step]);
  }
}

template <int N, int Begin = 0, class Key>
POINTOPS_INLINE void sort_keys(Key* keys) {
  if constexpr (N > 1) {
    sort_keys<N / 2, Begin>(keys);
    sort_keys<N / 2, Begin + N / 2>(keys);
    merge_halves<Begin, N, 1>(keys);
  }
}

// Sorts keys that first rise and then fall, or the reverse.
template <int N, class Key>
POINTOPS_INLINE void sort_bitonic(Key* keys) {
  if constexpr (N > 1) {
    POINTOPS_UNROLL
    for (int i = 0; i < N / 2; ++i) order(keys[i], keys[i + N / 2]);
    sort_bitonic<N / 2>(keys);
    sort_bitonic<N / 2>(keys + N / 2);
  }
}

// Given two sorted lists, leaves the N smallest keys sorted in `best` and the others, bitonic, in
// `rest`.
template <int N, class Key>
POINTOPS_INLINE void keep_smallest(Key* best, Key* rest) {
  POINTOPS_UNROLL
  for (int i = 0; i < N; ++i) order(best[i], rest[N - 1 - i]);
  sort_bitonic<N>(best);
}

// Puts a key that is below the last into a sorted list, dropping that one. No comparison waits for
// another, as each is with the list as it was.
template <int N, class Key>
POINTOPS_INLINE void insert_key(Key* best, Key key) {
  bool displaced = true;
  POINTOPS_UNROLL
  for (int i = N - 1; i > 0; --i) {
    const bool previous_displaced = key < best[i - 1];
    if (displaced) best[i] = previous_displaced ? best[i - 1] : key;
    displaced = previous_displaced;
  }
  if (displaced) best[0] = key;
}

}  // namespace pointops
