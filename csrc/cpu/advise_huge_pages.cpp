// For tensors that Python allocates and several kernels then fill.
#include "cpu/memory.h"
#include "kernel.h"

namespace pointops {

void advise_huge_pages(const Context&, const Tensor& bytes) {
  prefer_huge_pages(bytes.as<uint8_t>(), bytes.elements());
}
POINTOPS_BIND(advise_huge_pages);

}  // namespace pointops
