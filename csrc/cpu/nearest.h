// The k nearest candidates of each SIMD lane, ranked by (squared distance, index).
//
// Candidates that some lane wants wait in a buffer. A full buffer is sorted and merged into the
// lists by networks, which takes a third of the work of inserting its candidates one by one.
#pragma once

#include "core/topk.h"
#include "cpu/memory.h"
#include "cpu/simd.h"

namespace pointops {

// One candidate for each lane, in kParts registers' worth of Part.
template <class T>
struct Keys;

// A float's bits above an index read as a positive double that sorts as the pair does, so a minimum
// and a maximum order two keys, ties included. Even lanes are in one part and odd lanes in the
// other.
template <>
struct Keys<float> {
  struct Part {
    Vec<double> key;
    friend POINTOPS_INLINE void order(Part& a, Part& b) {
      const Vec<double> low = smaller(a.key, b.key);
      b.key = larger(a.key, b.key);
      a.key = low;
    }
    friend POINTOPS_INLINE IntVec<double> operator<(Part a, Part b) { return a.key < b.key; }
  };
  static constexpr int kParts = 2;
  Part parts[kParts];

  POINTOPS_INLINE static Keys of(Vec<float> squared_distance, int32_t index) {
    const Words bits = bit_cast<Words>(squared_distance);
    const uint64_t low = kNormal | uint32_t(index);
    return {{bit_cast<Part>((bits << 32) + low), bit_cast<Part>((bits & kHigh) + low)}};
  }
  POINTOPS_INLINE Vec<float> squared_distance() const {
    return bit_cast<Vec<float>>((words(0) - kNormal) >> 32 | ((words(1) - kNormal) & kHigh));
  }
  POINTOPS_INLINE IntVec<float> index() const {
    return bit_cast<IntVec<float>>((words(0) & ~kHigh) | words(1) << 32);
  }

 private:
  using Words = Vec<uint64_t>::Raw;
  static constexpr uint64_t kHigh = ~uint64_t(0) << 32;
  static constexpr uint64_t kNormal = uint64_t(1) << 52;  // no key is a denormal, which may flush
  POINTOPS_INLINE Words words(int part) const { return bit_cast<Words>(parts[part]); }
};

template <>
struct Keys<double> {
  struct Part {
    Vec<double> distance, index;
    friend POINTOPS_INLINE IntVec<double> operator<(Part a, Part b) {
      return (a.distance < b.distance) | ((a.distance == b.distance) & (a.index < b.index));
    }
    friend POINTOPS_INLINE void order(Part& a, Part& b) {
      const IntVec<double> swap = b < a;
      const Part low{smaller(a.distance, b.distance), select(swap, b.index, a.index)};
      b = {larger(a.distance, b.distance), select(swap, a.index, b.index)};
      a = low;
    }
  };
  static constexpr int kParts = 1;
  Part parts[kParts];

  POINTOPS_INLINE static Keys of(Vec<double> squared_distance, int32_t index) {
    return {{{squared_distance, Vec<double>(double(index))}}};
  }
  POINTOPS_INLINE Vec<double> squared_distance() const { return parts[0].distance; }
  POINTOPS_INLINE IntVec<double> index() const {
    return __builtin_convertvector(parts[0].index.raw, IntVec<double>::Raw);
  }
};

// The lists are ceil(k / Block) blocks long; a block fits the registers.
template <class T, int Block>
class Nearest {
 public:
  explicit Nearest(int k) : k_(k), blocks_(ceil_div(k, Block)), best_(int64_t(blocks_) * Block) {}

  void clear() {
    waiting_count_ = filled_blocks_ = 0;
    limit_ = padding().squared_distance();
    limit_index_ = padding().index();
  }

  // The lanes whose lists a candidate of at least this distance and index could still enter.
  POINTOPS_INLINE IntVec<T> wants(Vec<T> squared_distance, int32_t index) const {
    return (squared_distance < limit_) |
           ((squared_distance == limit_) & (IntVec<T>(index) < limit_index_));
  }

  // Each lane's k-th squared distance as of the last merge, or infinity.
  POINTOPS_INLINE Vec<T> limit() const { return limit_; }

  // No lane wants anything farther.
  POINTOPS_INLINE T reach() const { return largest_lane(limit_); }

  // Offers `count` candidates; candidate(i) gives a pair of its squared distances and its index.
  template <class Candidate>
  POINTOPS_INLINE void offer(int count, Candidate&& candidate) {
    int waiting = waiting_count_;
    Vec<T> limit = limit_;
    for (int i = 0; i < count; ++i) {
      const auto [squared_distance, index] = candidate(i);
      waiting_[waiting] = Keys<T>::of(squared_distance, index);
      waiting += any(squared_distance <= limit);
      if (waiting == Block) {
        merge_waiting();
        waiting = 0;
        limit = limit_;
      }
    }
    waiting_count_ = waiting;
  }

  void finish() {
    if (waiting_count_ == 0) return;
    for (int i = waiting_count_; i < Block; ++i) waiting_[i] = padding();
    merge_waiting();
    waiting_count_ = 0;
  }

  // After finish(), for ranks below both k and the number of candidates.
  const Keys<T>& operator[](int rank) const { return best_[rank]; }

 private:
  using Part = typename Keys<T>::Part;

  static Keys<T> padding() { return Keys<T>::of(Vec<T>(T(INFINITY)), INT32_MAX); }

  __attribute__((noinline)) void merge_waiting() {
    for (int part = 0; part < Keys<T>::kParts; ++part) {
      Part carried[Block];
      load(waiting_, part, carried);
      sort_keys<Block>(carried);
      for (int block = 0; block < filled_blocks_; ++block) {
        Keys<T>* stored = &best_[int64_t(block) * Block];
        if (blocks_ > 1 && !any(carried[0] < stored[Block - 1].parts[part])) continue;
        Part kept[Block];
        load(stored, part, kept);
        keep_smallest<Block>(kept, carried);
        store(kept, part, stored);
        if (block + 1 < blocks_) sort_bitonic<Block>(carried);
      }
      if (filled_blocks_ < blocks_) store(carried, part, &best_[int64_t(filled_blocks_) * Block]);
    }
    filled_blocks_ += filled_blocks_ < blocks_;
    if (filled_blocks_ == blocks_) {
      limit_ = best_[k_ - 1].squared_distance();
      limit_index_ = best_[k_ - 1].index();
    }
  }

  POINTOPS_INLINE static void load(const Keys<T>* keys, int part, Part* registers) {
    POINTOPS_UNROLL
    for (int i = 0; i < Block; ++i) registers[i] = keys[i].parts[part];
  }

  POINTOPS_INLINE static void store(const Part* registers, int part, Keys<T>* keys) {
    POINTOPS_UNROLL
    for (int i = 0; i < Block; ++i) keys[i].parts[part] = registers[i];
  }

  const int k_, blocks_;
  int waiting_count_, filled_blocks_;
  Vec<T> limit_;
  IntVec<T> limit_index_;
  Keys<T> waiting_[Block];
  Buffer<Keys<T>> best_;
};

}  // namespace pointops
