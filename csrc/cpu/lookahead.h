// Fetches the next tile's rows into the L2 cache a few lines at a time, between this tile's
// products. Rows are visited out of order, so the processor cannot foresee them, and waiting for
// them would take as long as the arithmetic.
#pragma once

#include <algorithm>
#include <vector>

#include "core/scalar.h"

namespace pointops {

class Lookahead {
 public:
  void clear() { lines_.clear(), next_ = 0; }

  // `rows` has a `count`, and gives each one's address.
  template <class Rows>
  void add(const Rows& rows, const float* data, int64_t width) {
    constexpr int kLineFloats = 16;
    for (int point = 0; data && point < rows.count; ++point) {
      const float* row = rows.address(data, width, point);
      for (int64_t i = 0; i < width; i += kLineFloats) lines_.push_back(row + i);
    }
  }

  void spread_over(int64_t steps) {
    per_step_ = ceil_div(lines_.size(), std::max<int64_t>(steps, 1));
  }

  POINTOPS_INLINE void step() {
    const size_t end = std::min(next_ + per_step_, lines_.size());
    for (size_t i = next_; i < end; ++i) __builtin_prefetch(lines_[i], 0, 2);
    next_ = end;
  }

 private:
  std::vector<const float*> lines_;
  size_t next_ = 0, per_step_ = 0;
};

}  // namespace pointops
