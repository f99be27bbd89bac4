// Points, boxes and the distances between them. V is a scalar or a vector of lanes.
#pragma once

#include "core/scalar.h"

namespace pointops {

template <class V>
struct Xyz {
  V x, y, z;

  POINTOPS_INLINE Xyz operator+(const Xyz& b) const { return {x + b.x, y + b.y, z + b.z}; }
  POINTOPS_INLINE Xyz operator-(const Xyz& b) const { return {x - b.x, y - b.y, z - b.z}; }
  POINTOPS_INLINE Xyz operator*(V scale) const { return {x * scale, y * scale, z * scale}; }
};

template <class T>
POINTOPS_INLINE Xyz<T> load_xyz(const T* row) {
  return {row[0], row[1], row[2]};
}

template <class T>
POINTOPS_INLINE void store_xyz(const Xyz<T>& p, T* row) {
  row[0] = p.x, row[1] = p.y, row[2] = p.z;
}

template <class V, class T>
POINTOPS_INLINE Xyz<V> convert(const Xyz<T>& p) {
  return {V(p.x), V(p.y), V(p.z)};
}

template <class T>
POINTOPS_INLINE bool is_present(const Xyz<T>& p) {
  return is_finite(p.x) & is_finite(p.y) & is_finite(p.z);
}

template <class V>
POINTOPS_INLINE V dot(const Xyz<V>& a, const Xyz<V>& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

template <class V>
POINTOPS_INLINE Xyz<V> cross(const Xyz<V>& a, const Xyz<V>& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

template <class Mask, class V>
POINTOPS_INLINE Xyz<V> select_xyz(Mask condition, const Xyz<V>& yes, const Xyz<V>& no) {
  return {select(condition, yes.x, no.x), select(condition, yes.y, no.y),
          select(condition, yes.z, no.z)};
}

// The one definition of distance. Neighbours are ranked by (this, index) on every back end.
template <class V>
POINTOPS_INLINE V squared_distance(const Xyz<V>& a, const Xyz<V>& b) {
  const Xyz<V> difference = a - b;
  return dot(difference, difference);
}

template <class T>
struct Box {
  Xyz<T> low{T(INFINITY), T(INFINITY), T(INFINITY)};
  Xyz<T> high{-T(INFINITY), -T(INFINITY), -T(INFINITY)};

  POINTOPS_INLINE void include(const Box& b) {
    low = {smaller(low.x, b.low.x), smaller(low.y, b.low.y), smaller(low.z, b.low.z)};
    high = {larger(high.x, b.high.x), larger(high.y, b.high.y), larger(high.z, b.high.z)};
  }
  POINTOPS_INLINE void include(const Xyz<T>& p) { include(Box{p, p}); }

  // Rounding is monotonic, so this never exceeds the computed distance to a point in the box.
  template <class V>
  POINTOPS_INLINE V squared_distance_to(const Xyz<V>& p) const {
    const Xyz<V> nearest{smaller(larger(p.x, V(low.x)), V(high.x)),
                         smaller(larger(p.y, V(low.y)), V(high.y)),
                         smaller(larger(p.z, V(low.z)), V(high.z))};
    return squared_distance(p, nearest);
  }
};

}  // namespace pointops
