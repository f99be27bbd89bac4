#include <omp.h>

#include "ops.h"

namespace pointops {

void release_threads() { omp_pause_resource_all(omp_pause_soft); }

}  // namespace pointops
