// From pixels to points and colours. The camera is OpenCV's: x right, y down, z forward, with pixel
// centres at integers.
#pragma once

#include "core/xyz.h"

namespace pointops {

template <class T>
struct Camera {
  T fx, skew, cx, fy, cy;

  Camera() = default;
  POINTOPS_INLINE explicit Camera(const T* matrix)
      : fx(matrix[0]), skew(matrix[1]), cx(matrix[2]), fy(matrix[4]), cy(matrix[5]) {}

  // The ray through pixel (u, v) is (ray_x, ray_y, 1).
  POINTOPS_INLINE T ray_y(T v) const { return (v - cy) / fy; }
  POINTOPS_INLINE T ray_x(T u, T ray_y) const { return (u - cx - skew * ray_y) / fx; }

  // Whether every point seen `pixels` or more columns or rows from pixel (u, v) is farther from
  // `point`, which was seen there, than this. They lie beyond the four planes that bound the
  // window.
  template <class V>
  POINTOPS_INLINE auto all_farther_beyond(T pixels, V u, V v, const Xyz<V>& point,
                                          V squared_distance) const {
    const V across = abs(u - V(cx)) + V(pixels), down = abs(v - V(cy)) + V(pixels);
    const V slant = larger(V(fx * fx + skew * skew) + across * across, V(fy * fy) + down * down);
    // What rounding may have moved the two points by, including a skew's cancellation in x.
    const V slack =
        V(16 * kEpsilon<T>) * (abs(point.x) + abs(point.y) * V(1 + abs(skew) / fx) + point.z);
    const V clear = V(T(0.999) * pixels) * point.z / sqrt(slant) - slack;
    return (clear > V(0)) & (squared_distance < clear * clear);
  }
};

// z, or NaN for a hole: uint16 0 or 65535, or a float that is not positive and finite.
template <class T, class Depth>
POINTOPS_INLINE T depth_to_z(Depth depth, T depth_scale) {
  const T limit = std::is_integral_v<Depth> ? T(65535) : T(INFINITY);
  const T value = T(depth), z = value / depth_scale;
  return (value > 0) & (value < limit) ? z : T(NAN);
}

template <class T>
POINTOPS_INLINE T srgb_to_linear(T value) {
  return value <= T(0.04045) ? value / T(12.92) : std::pow((value + T(0.055)) / T(1.055), T(2.4));
}

// Integers are scaled to 0-1.
template <class T, class Color>
POINTOPS_INLINE T decode_color(Color stored, bool linearize) {
  T value = T(stored);
  if constexpr (std::is_integral_v<Color>) value /= T(Color(~0u));
  return linearize ? srgb_to_linear(value) : value;
}

}  // namespace pointops
