// Back-projection, bound by writing its output. Each row is done in runs that stay in the L1 cache:
// vectorised loops make xyz and the decoded colour, and one loop interleaves them.
#include <array>

#include "core/camera.h"
#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "kernel.h"

namespace pointops {
namespace {

constexpr int kRun = 256;  // pixels; a run's xyz and colour take 6 KB

template <class T>
const T* linear_bytes() {
  static const auto table = [] {
    std::array<T, 256> result;
    for (int byte = 0; byte < 256; ++byte) result[byte] = decode_color<T>(uint8_t(byte), true);
    return result;
  }();
  return table.data();
}

template <class T, class Color>
void decode_colors(const Color* stored, int count, bool linearize, T* __restrict colors) {
  if (!linearize) {
    for (int i = 0; i < count; ++i) colors[i] = decode_color<T>(stored[i], false);
  } else if constexpr (sizeof(Color) == 1) {
    const T* table = linear_bytes<T>();
    for (int i = 0; i < count; ++i) colors[i] = table[stored[i]];
  } else {
    for (int i = 0; i < count; ++i) colors[i] = decode_color<T>(stored[i], true);
  }
}

template <class T, class Depth>
void project_run(const Camera<T> camera, const Depth* depth, T depth_scale, int first_u, T v,
                 int count, T* __restrict xyz) {
  const T ray_y = camera.ray_y(v);
  for (int i = 0; i < count; ++i) {
    const T z = depth_to_z(depth[i], depth_scale);
    xyz[3 * i] = camera.ray_x(T(first_u + i), ray_y) * z;
    xyz[3 * i + 1] = ray_y * z;
    xyz[3 * i + 2] = z;
  }
}

// Copies four values where three are wanted, and overwrites the extra one with the next copy.
template <class T>
void interleave(const T* xyz, const T* colors, int count, T* __restrict points) {
  for (int i = 0; i < count - 1; ++i) {
    memcpy(points + 6 * i, xyz + 3 * i, 4 * sizeof(T));
    memcpy(points + 6 * i + 3, colors + 3 * i, 4 * sizeof(T));
  }
  memcpy(points + 6 * (count - 1), xyz + 3 * (count - 1), 3 * sizeof(T));
  memcpy(points + 6 * (count - 1) + 3, colors + 3 * (count - 1), 3 * sizeof(T));
}

template <class T, class Depth>
void backproject_frames(int threads, const Tensor& depth, const Tensor& intrinsics,
                        const Tensor& rgb, T depth_scale, bool linearize, T* points) {
  const int64_t height = depth.size(1), width = depth.size(2);
  parallel_rows(threads, depth.size(0) * height, width, [&](int64_t row) {
    const Camera<T> camera(intrinsics.as<T>() + row / height * intrinsics.batch_stride());
    for (int64_t u = 0; u < width; u += kRun) {
      const int count = int(std::min<int64_t>(kRun, width - u));
      const int64_t pixel = row * width + u;
      alignas(64) T xyz[3 * kRun], colors[3 * kRun];
      project_run(camera, depth.as<Depth>() + pixel, depth_scale, int(u), T(row % height), count,
                  rgb ? xyz : points + 3 * pixel);
      if (!rgb) continue;
      dispatch<uint8_t, uint16_t, T>(rgb, [&](auto color) {
        decode_colors(rgb.as<decltype(color)>() + 3 * pixel, 3 * count, linearize, colors);
      });
      interleave(xyz, colors, count, points + 6 * pixel);
    }
  });
}

}  // namespace

// depth (B, H, W) uint16 or T; intrinsics (B or 1, 3, 3) T; rgb (B, H, W, 3) uint8, uint16, T or
// None; points (B, H, W, 3 or 6) T. A single camera matrix may be in host memory.
void backproject(const Context& context, const Tensor& depth, const Tensor& intrinsics,
                 const Tensor& rgb, double depth_scale, bool linearize, const Tensor& points) {
  dispatch<float, double>(points, [&](auto real) {
    using T = decltype(real);
    prefer_huge_pages(points.data, points.elements() * sizeof(T));
    dispatch<uint16_t, T>(depth, [&](auto stored) {
      backproject_frames<T, decltype(stored)>(context.threads, depth, intrinsics, rgb,
                                              T(depth_scale), linearize, points.as<T>());
    });
  });
}
POINTOPS_BIND(backproject);

}  // namespace pointops
