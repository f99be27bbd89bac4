#include "cuda/gpu.h"

namespace pointops {

// Throws unless the driver can run this module's code on the device.
void check_device(const Context& context) { gpu::limits(context); }
POINTOPS_BIND(check_device);

}  // namespace pointops
