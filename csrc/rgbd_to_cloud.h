// The two kernels that `rgbd_to_cloud` stands for, and may call.
#pragma once

#include "kernel.h"

namespace pointops {

void backproject(const Context& context, const Tensor& depth, const Tensor& intrinsics,
                 const Tensor& rgb, double depth_scale, bool linearize, const Tensor& points);
void estimate_normals(const Context& context, const Tensor& points, const Tensor& offsets,
                      int64_t k, const Tensor& viewpoints, const Tensor& normals);

}  // namespace pointops
