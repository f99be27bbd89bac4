// How the rows of a tensor divide into clouds: evenly, or by offsets.
#pragma once

#include "core/scalar.h"

namespace pointops {

struct Clouds {
  int64_t count;
  int64_t rows;            // of all clouds together
  int64_t even_size;       // used when there are no offsets
  const int64_t* offsets;  // count + 1 entries, or null

  POINTOPS_INLINE int64_t begin(int64_t cloud) const {
    return offsets ? offsets[cloud] : cloud * even_size;
  }
  POINTOPS_INLINE int64_t size(int64_t cloud) const { return begin(cloud + 1) - begin(cloud); }

  // The last cloud whose first_of(cloud) is at most `value`; first_of must not fall.
  template <class FirstOf>
  POINTOPS_INLINE int64_t last_starting_by(int64_t value, FirstOf first_of) const {
    int64_t low = 0, high = count;
    while (high - low > 1) {
      const int64_t middle = (low + high) / 2;
      (first_of(middle) <= value ? low : high) = middle;
    }
    return low;
  }

  POINTOPS_INLINE int64_t cloud_of(int64_t row) const {
    if (!offsets) return count == 1 ? 0 : row / even_size;
    return last_starting_by(row, [this](int64_t cloud) { return offsets[cloud]; });
  }
};

}  // namespace pointops
