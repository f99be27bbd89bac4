#include <omp.h>

#include "kernel.h"

namespace pointops {

// Ends the calling thread's OpenMP pool, which starts again when it is next needed.
void release_threads() { omp_pause_resource_all(omp_pause_soft); }
POINTOPS_BIND(release_threads);

}  // namespace pointops
