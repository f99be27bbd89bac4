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
};

}  // namespace pointops
