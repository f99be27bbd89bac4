#include "cuda/gpu.h"

namespace pointops {

void check_device(const Context& context) { gpu::limits(context); }

}  // namespace pointops
