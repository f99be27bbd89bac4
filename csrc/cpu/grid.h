// The CPU's twin of cuda/grid.h, for kernels in core/ that are written once as independent steps.
#pragma once

#include <cstring>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "kernel.h"

#define POINTOPS_DEVICE POINTOPS_INLINE
#define POINTOPS_LAMBDA

namespace pointops::grid {

template <class T>
T* scratch(const Context& context, int64_t count) {
  T* data = reinterpret_cast<T*>(context.allocate(count * sizeof(T)));
  prefer_huge_pages(data, count * sizeof(T));
  return data;
}

template <class T>
T* zeros(const Context& context, int64_t count) {
  T* data = scratch<T>(context, count);
  std::fill_n(data, count, T(0));
  return data;
}

template <class Body>
void for_each(const Context& context, int64_t count, Body body) {
  parallel_rows(context.threads, count, 1, body);
}

template <class T>
POINTOPS_INLINE T load_fresh(const T* address) {
  return __atomic_load_n(address, __ATOMIC_RELAXED);
}

// Both return what was there before.
template <class T>
POINTOPS_INLINE T atomic_add(T* address, T value) {
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}

template <class T>
POINTOPS_INLINE T compare_and_swap(T* address, T expected, T value) {
  __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

template <class T>
POINTOPS_INLINE void atomic_max(T* address, T value) {
  for (T seen = load_fresh(address); seen < value;) seen = compare_and_swap(address, seen, value);
}

}  // namespace pointops::grid
