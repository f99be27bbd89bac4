// Scratch memory, and cheap first touches of large outputs.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <memory>
#include <new>

namespace pointops {

// Faulting in fresh memory 4 KB at a time can cost more than filling it.
inline void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t begin = (reinterpret_cast<uintptr_t>(data) + kHugePage - 1) & ~(kHugePage - 1);
  const uintptr_t end = (reinterpret_cast<uintptr_t>(data) + bytes) & ~(kHugePage - 1);
  if (end > begin) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// An uninitialised array of trivial elements, aligned to a cache line.
template <class T>
class Buffer {
 public:
  explicit Buffer(int64_t count = 0) : storage_(new char[count * sizeof(T) + kCacheLine - 1]) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(storage_.get());
    data_ = reinterpret_cast<T*>((address + kCacheLine - 1) & ~(kCacheLine - 1));
    prefer_huge_pages(data_, count * sizeof(T));
  }

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  static constexpr uintptr_t kCacheLine = 64;
  std::unique_ptr<char[]> storage_;  // aligned by hand: glibc reuses over-aligned blocks poorly
  T* data_;
};

}  // namespace pointops
