// The normal of a neighbourhood: the eigenvector of its covariance with the smallest eigenvalue.
//
// Of the largest and smallest eigenvalues, the one farther from the middle is a well-conditioned
// root of the characteristic cubic. Its eigenvector is found first; if it is the largest, a 2x2
// problem across it gives the normal. Thin neighbourhoods therefore keep their accuracy. There is
// no branch, no trigonometry and no absolute threshold. V is T or a vector of T.
#pragma once

#include "core/xyz.h"

namespace pointops {

template <class V>
struct Symmetric {
  V xx, xy, xz, yy, yz, zz;

  POINTOPS_INLINE Xyz<V> operator*(const Xyz<V>& v) const {
    return {dot({xx, xy, xz}, v), dot({xy, yy, yz}, v), dot({xz, yz, zz}, v)};
  }
  POINTOPS_INLINE Symmetric scaled(V s) const {
    return {xx * s, xy * s, xz * s, yy * s, yz * s, zz * s};
  }
  POINTOPS_INLINE Symmetric minus_identity(V s) const {
    return {xx - s, xy, xz, yy - s, yz, zz - s};
  }
  POINTOPS_INLINE Symmetric adjugate() const {
    return {yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy,
            xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy};
  }
  POINTOPS_INLINE void add_product(const Xyz<V>& a, const Xyz<V>& b) {
    xx = xx + a.x * b.x, xy = xy + a.x * b.y, xz = xz + a.x * b.z;
    yy = yy + a.y * b.y, yz = yz + a.y * b.z, zz = zz + a.z * b.z;
  }
};

template <class V>
POINTOPS_INLINE Xyz<V> normalized(const Xyz<V>& v) {
  return v * (V(1) / sqrt(dot(v, v)));
}

template <class V>
struct ExtremeAxis {
  Xyz<V> direction;
  V sign;  // positive if its eigenvalue is the largest, negative if the smallest
};

// `b` has trace 0 and squared Frobenius norm 6, so its eigenvalues solve x^3 - 3x = det(b).
template <class V>
POINTOPS_INLINE ExtremeAxis<V> extreme_axis(const Symmetric<V>& b) {
  const Symmetric<V> minors = b.adjugate();
  const V determinant = b.xx * minors.xx + b.xy * minors.xy + b.xz * minors.xz;
  const V size = abs(determinant);
  V root = V(1.7345) + V(0.135) * size;  // within 3e-3 of the root, which lies in [sqrt(3), 2]
  POINTOPS_UNROLL
  for (int newton = 0; newton < 3; ++newton) {
    root = root - (root * (root * root - V(3)) - size) / (V(3) * (root * root - V(1)));
  }
  const V sign = select(determinant > V(0), V(1), V(-1));
  // This adjugate is a positive multiple of v v^T: take its column with the largest diagonal.
  const Symmetric<V> a = b.minus_identity(sign * root).adjugate();
  Xyz<V> column = select_xyz(a.xx > a.yy, Xyz<V>{a.xx, a.xy, a.xz}, Xyz<V>{a.xy, a.yy, a.yz});
  column = select_xyz(a.zz > larger(a.xx, a.yy), Xyz<V>{a.xz, a.yz, a.zz}, column);
  return {normalized(column), sign};
}

// Sums over a query's neighbours, taken relative to the query so that position costs no precision.
template <class T, class V = T>
struct PlaneFit {
  Xyz<V> query;
  Xyz<V> sum{V(0), V(0), V(0)};
  Symmetric<V> products{V(0), V(0), V(0), V(0), V(0), V(0)};

  POINTOPS_INLINE void add(const Xyz<V>& neighbor) {
    const Xyz<V> offset = neighbor - query;
    sum = sum + offset;
    products.add_product(offset, offset);
  }

  // Unit and facing the viewpoint; seen edge-on, its largest component is positive. Zero if the two
  // smallest eigenvalues agree to within the rounding of the sums or of the coordinates.
  POINTOPS_INLINE Xyz<V> normal(int count, const Xyz<V>& viewpoint) const {
    Symmetric<V> scatter = products;
    scatter.add_product(sum, sum * V(T(-1) / T(count)));
    const V trace = scatter.xx + scatter.yy + scatter.zz;
    const Symmetric<V> c = scatter.scaled(V(1) / trace);
    const Symmetric<V> d = c.minus_identity(V(T(1) / 3));
    const V off_diagonal = d.xy * d.xy + d.xz * d.xz + d.yz * d.yz;
    const V norm = d.xx * d.xx + d.yy * d.yy + d.zz * d.zz + V(2) * off_diagonal;
    const ExtremeAxis<V> extreme = extreme_axis(d.scaled(sqrt(V(6) / norm)));

    // The 2x2 problem in a basis (u, w) across the extreme axis.
    const Xyz<V>& e = extreme.direction;
    const Xyz<V> u = normalized(
        select_xyz(abs(e.x) > abs(e.y), Xyz<V>{-e.z, V(0), e.x}, Xyz<V>{V(0), e.z, -e.y}));
    const Xyz<V> w = cross(e, u), cu = c * u;
    const V uu = dot(u, cu), uw = dot(w, cu), ww = dot(w, c * w);
    const V half_difference = V(0.5) * (uu - ww);
    const V half_gap = sqrt(half_difference * half_difference + uw * uw);
    const Xyz<V> minor =
        normalized(select_xyz(half_difference > V(0), u * uw - w * (half_difference + half_gap),
                              u * (half_difference - half_gap) + w * uw));

    const auto is_largest = extreme.sign > V(0);
    Xyz<V> n = select_xyz(is_largest, minor, e);
    const V gap =
        select(is_largest, V(2) * half_gap, V(0.5) * (uu + ww) - half_gap - dot(e, c * e));
    // Rounded coordinates widen a line by up to this much along the middle axis.
    const Xyz<V> middle = cross(e, minor);
    const V blur = abs(middle.x * query.x) + abs(middle.y * query.y) + abs(middle.z * query.z);
    const V width = select(is_largest, blur * V(kEpsilon<T> / 2), V(0));
    const V noise = V(32 * kEpsilon<T>) + width * width * V(T(count)) / trace;

    V largest = select(abs(n.x) >= abs(n.y), n.x, n.y);
    largest = select(abs(largest) >= abs(n.z), largest, n.z);
    const V facing = dot(n, viewpoint - query);
    n = n * select(select(facing == V(0), largest, facing) < V(0), V(-1), V(1));
    return select_xyz(gap > noise, n, Xyz<V>{V(0), V(0), V(0)});  // NaN fails the comparison
  }
};

}  // namespace pointops
