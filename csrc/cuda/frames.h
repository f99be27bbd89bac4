// A batch of depth frames as a kernel sees it.
#pragma once

#include "core/camera.h"
#include "core/xyz.h"
#include "cuda/grid.h"

namespace pointops {

template <class T>
struct Frames {
  const void* depth;
  bool depth_is_uint16;
  T depth_scale;
  int64_t count, height, width;
  const T* matrices;  // null if there is one camera and it came from the host
  int64_t matrix_stride;
  Camera<T> host_camera;  // passed by value: a copy from the host would wait, or break a graph

  Frames(const Tensor& depth, const Tensor& intrinsics, double depth_scale)
      : depth(depth.data),
        depth_is_uint16(depth.dtype == DType::kUInt16),
        depth_scale(T(depth_scale)),
        count(depth.size(0)),
        height(depth.size(1)),
        width(depth.size(2)),
        matrices(intrinsics.as<T>()),
        matrix_stride(intrinsics.batch_stride()),
        host_camera() {
    if (intrinsics.on_host && intrinsics.size(0) == 1) {
      host_camera = Camera<T>(matrices);
      matrices = nullptr;
    }
  }

  POINTOPS_DEVICE Camera<T> camera(int64_t frame) const {
    return matrices ? Camera<T>(matrices + frame * matrix_stride) : host_camera;
  }

  POINTOPS_DEVICE Xyz<T> point(const Camera<T>& camera, int64_t frame, int64_t v, int64_t u) const {
    const int64_t pixel = (frame * height + v) * width + u;
    const T z = depth_is_uint16
                    ? depth_to_z(static_cast<const uint16_t*>(depth)[pixel], depth_scale)
                    : depth_to_z(static_cast<const T*>(depth)[pixel], depth_scale);
    const T ray_y = camera.ray_y(T(v));
    return {camera.ray_x(T(u), ray_y) * z, ray_y * z, z};
  }
};

}  // namespace pointops
