// One thread's k nearest candidates, ranked by (squared distance, index): a sorted list in
// registers, or for a larger k a heap in global memory. A NaN distance never enters either.
#pragma once

#include "core/topk.h"
#include "cuda/grid.h"

namespace pointops {

template <class T>
struct Key;

// The bits of a non-negative float sort as it does, and those of a NaN above infinity. Were this
// one 64-bit word, the compiler would turn a choice between keys into a maximum, and compare again.
template <>
struct alignas(8) Key<float> {
  uint32_t row, distance_bits;

  POINTOPS_INLINE static Key of(float squared_distance, int32_t index) {
    return {uint32_t(index), bit_cast<uint32_t>(squared_distance)};
  }
  POINTOPS_INLINE float squared_distance() const { return bit_cast<float>(distance_bits); }
  POINTOPS_INLINE int32_t index() const { return int32_t(row); }
  POINTOPS_INLINE uint64_t bits() const { return uint64_t(distance_bits) << 32 | row; }
  POINTOPS_INLINE bool operator<(Key other) const { return bits() < other.bits(); }
};

template <>
struct Key<double> {
  uint64_t distance_bits;  // compared as an integer: double arithmetic is slow on most cards
  int32_t row;

  POINTOPS_INLINE static Key of(double squared_distance, int32_t index) {
    return {bit_cast<uint64_t>(squared_distance), index};
  }
  POINTOPS_INLINE double squared_distance() const { return bit_cast<double>(distance_bits); }
  POINTOPS_INLINE int32_t index() const { return row; }
  POINTOPS_INLINE bool operator<(Key other) const {
    return distance_bits < other.distance_bits ||
           (distance_bits == other.distance_bits && row < other.row);
  }
};

constexpr int32_t kNoNeighbor = INT32_MAX;  // with an infinite distance, marks an unfilled place
constexpr int kMostInRegisters = 32;

// k <= Capacity. The first Capacity - k places hold keys that nothing displaces, so the k-th is
// always the last and no register is indexed at run time.
template <class T, int Capacity>
class RegisterList {
 public:
  POINTOPS_DEVICE explicit RegisterList(int k, Key<T>* = nullptr, int64_t = 0)
      : unused_(Capacity - k) {
    POINTOPS_UNROLL
    for (int i = 0; i < Capacity; ++i) {
      best_[i] = i < unused_ ? Key<T>::of(0, 0) : Key<T>::of(T(INFINITY), kNoNeighbor);
    }
  }

  POINTOPS_DEVICE Key<T> limit() const { return best_[Capacity - 1]; }

  POINTOPS_DEVICE void offer(Key<T> key) {
    if (key < limit()) insert_key<Capacity>(best_, key);
  }

  // visit(rank, key), nearest first.
  template <class Visit>
  POINTOPS_DEVICE void finish(Visit visit) const {
    POINTOPS_UNROLL
    for (int i = 0; i < Capacity; ++i) {
      if (i >= unused_) visit(i - unused_, best_[i]);
    }
  }

 private:
  Key<T> best_[Capacity];
  int unused_;
};

// The threads' heaps are interleaved, `stride` apart, so that a warp's accesses coalesce.
template <class T>
class HeapList {
 public:
  POINTOPS_DEVICE HeapList(int k, Key<T>* storage, int64_t stride)
      : storage_(storage), stride_(stride), k_(k), limit_(Key<T>::of(T(INFINITY), kNoNeighbor)) {
    for (int i = 0; i < k; ++i) at(i) = limit_;
  }

  POINTOPS_DEVICE Key<T> limit() const { return limit_; }

  POINTOPS_DEVICE void offer(Key<T> key) {
    if (!(key < limit_)) return;
    replace_top(key, k_);
    limit_ = at(0);
  }

  template <class Visit>
  POINTOPS_DEVICE void finish(Visit visit) const {
    for (int size = k_ - 1; size > 0; --size) {
      const Key<T> largest = at(0);
      replace_top(at(size), size);
      at(size) = largest;
    }
    for (int i = 0; i < k_; ++i) visit(i, at(i));
  }

 private:
  POINTOPS_DEVICE Key<T>& at(int64_t i) const { return storage_[i * stride_]; }

  POINTOPS_DEVICE void replace_top(Key<T> key, int size) const {
    int64_t hole = 0;
    for (int64_t child = 1; child < size; hole = child, child = 2 * child + 1) {
      if (child + 1 < size && at(child) < at(child + 1)) ++child;
      if (!(key < at(child))) break;
      at(hole) = at(child);
    }
    at(hole) = key;
  }

  Key<T>* storage_;
  int64_t stride_;
  int k_;
  Key<T> limit_;
};

// Calls body with a null pointer to the smallest RegisterList that holds k <= kMostInRegisters.
template <class T, class Body>
void with_register_list(int k, Body&& body) {
  if (k <= 8) return body(static_cast<RegisterList<T, 8>*>(nullptr));
  if (k <= 16) return body(static_cast<RegisterList<T, 16>*>(nullptr));
  return body(static_cast<RegisterList<T, kMostInRegisters>*>(nullptr));
}

}  // namespace pointops
