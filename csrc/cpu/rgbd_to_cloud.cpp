// Frame to points and normals in one call. Each frame is a cloud whose holes are absent points.
#include "ops.h"

namespace pointops {

void rgbd_to_cloud(const Context& context, const Tensor& depth, const Tensor& intrinsics,
                   const Tensor& rgb, double depth_scale, bool linearize, int64_t k,
                   const Tensor& points, const Tensor& normals) {
  backproject(context, depth, intrinsics, rgb, depth_scale, linearize, points);
  Tensor rows = points;
  rows.rank = 3;
  rows.shape = {points.size(0), points.size(1) * points.size(2), points.size(3)};
  estimate_normals(context, rows, {}, k, {}, normals);
}

}  // namespace pointops
