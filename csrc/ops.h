// The interface that every back end implements. Python has checked the arguments and allocated the
// outputs, which come last. Rows are (B, N, C), or (1, N, C) with `offsets`; T is float or double.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "tensor.h"

namespace pointops {

// Raise with any change to this file, together with INTERFACE_VERSION in pointops/backend.py.
constexpr int kInterfaceVersion = 3;

struct Context {
  int threads;  // CPU
  int device;   // CUDA, as are the rest
  uintptr_t stream;
  std::function<uintptr_t(int64_t bytes)> allocate;  // scratch that lasts until the op returns
};

// The operands of the layers' products on CUDA. Sums are float32, and the CPU always uses kFloat32.
enum Precision { kFloat32, kTf32, kFloat16, kBFloat16 };
constexpr int kMaxLayers = 16;  // of one call, so that a stack fits a CUDA kernel's parameters

#ifndef POINTOPS_CPU
// Throws unless the driver can run this module's code on the device.
void check_device(const Context& context);
#endif

// depth (B, H, W) uint16 or T; intrinsics (B or 1, 3, 3) T; rgb (B, H, W, 3) uint8, uint16, T or
// None; points (B, H, W, 3 or 6) T. A single camera matrix may be in host memory.
void backproject(const Context& context, const Tensor& depth, const Tensor& intrinsics,
                 const Tensor& rgb, double depth_scale, bool linearize, const Tensor& points);

// As backproject; normals (B, H, W, 3) T.
void rgbd_to_cloud(const Context& context, const Tensor& depth, const Tensor& intrinsics,
                   const Tensor& rgb, double depth_scale, bool linearize, int64_t k,
                   const Tensor& points, const Tensor& normals);

// With no queries the points are the queries. distances (B, M, k) T; indices (B, M, k) int64.
void knn(const Context& context, const Tensor& points, const Tensor& offsets, const Tensor& queries,
         const Tensor& query_offsets, const Tensor& distances, const Tensor& indices);

// features (B, N, C) T; indices (B, M, k) int64 rows within a cloud, where any other number is
// padding. maxima (B, M, C) T; winners (B, M, C) int32 are the first listed rows that hold them,
// or -1 with a maximum of 0.
void neighbor_max(const Context& context, const Tensor& features, const Tensor& indices,
                  const Tensor& maxima, const Tensor& winners);

// Adds each entry of gradient (B, M, C) T to its winner's row of feature_gradient (B, N, C) T.
void neighbor_max_backward(const Context& context, const Tensor& gradient, const Tensor& winners,
                           const Tensor& feature_gradient);

// viewpoints (clouds or 1, 3) T or None; normals (B, N, 3) T.
void estimate_normals(const Context& context, const Tensor& points, const Tensor& offsets,
                      int64_t k, const Tensor& viewpoints, const Tensor& normals);

// voxel_downsample in two steps, between which Python learns the size of the result.
// inverse (B, N) int64; cell_offsets (clouds + 1) int64; means (cells, C) T.
void voxel_assign(const Context& context, const Tensor& points, const Tensor& offsets,
                  double voxel_size, const Tensor& inverse, const Tensor& cell_offsets);
void voxel_average(const Context& context, const Tensor& points, const Tensor& inverse,
                   const Tensor& means);

// Images are float32. image, result (B, C, H, W); weight (B, H, W).
void fill_holes(const Context& context, const Tensor& image, const Tensor& weight,
                const Tensor& result);

// image, result (B, H, W); tolerance (B).
void smooth_planes(const Context& context, const Tensor& image, const Tensor& tolerance,
                   const std::vector<int64_t>& steps, const Tensor& result);

// image, result (B, C, H, W); guide (B, G, H, W); strength (B).
void guided_blur(const Context& context, const Tensor& image, const Tensor& guide,
                 const Tensor& strength, const std::vector<int64_t>& steps, const Tensor& result);

// order (B, N) int32 lists each cloud's unmasked rows, counted from the cloud's first, then -1s.
// With `by_similarity`, similar rows come next to each other. x is float32; mask (B, N) or None.
void group_rows(const Context& context, const Tensor& x, const Tensor& offsets, const Tensor& mask,
                bool by_similarity, const Tensor& order);

// weights[i] (clouds or 1, out, in) and biases[i] (clouds or 1, out) are float32, with a ReLU
// between layers. result (B, N, out) is zero in masked rows.
void shared_mlp(const Context& context, const Tensor& x, const Tensor& offsets, const Tensor& mask,
                const Tensor& order, const std::vector<Tensor>& weights,
                const std::vector<Tensor>& biases, bool last_relu, int precision,
                const Tensor& result);

// pooled (clouds, out) is the maximum of shared_mlp over each cloud, or zero if it has no rows.
// winners (clouds, out) int32 is the first row, within the cloud, that has the largest sum, or -1.
void shared_mlp_max(const Context& context, const Tensor& x, const Tensor& offsets,
                    const Tensor& order, const std::vector<Tensor>& weights,
                    const std::vector<Tensor>& biases, bool last_relu, int precision,
                    const Tensor& pooled, const Tensor& winners);

// Training. Rows here may also be bfloat16 or, on CUDA, float16, and masked rows come out as zeros.
// A `norm` is float32 rows of centre, scale and shift, and means (z - centre) scale + shift.
// `affine` may write over z, and `affine_backward` over the gradient.

// result = relu?(norm(z)) + addend, with z's type or float32. addend is like z or None;
// norm (clouds or 1, 3, C); sums (clouds, 2, C) float64 are those of result and of its square.
void affine(const Context& context, const Tensor& z, const Tensor& offsets, const Tensor& mask,
            const Tensor& addend, const Tensor& norm, bool relu, const Tensor& result,
            const Tensor& sums);

// With g the gradient that passes the ReLU: z_gradient = g scale, and sums (1, 2, C) float64 are
// those of g and of g (z - centre). z is (1, N, C); norm (1, 3, C).
void affine_backward(const Context& context, const Tensor& z, const Tensor& mask,
                     const Tensor& gradient, const Tensor& norm, bool relu,
                     const Tensor& z_gradient, const Tensor& sums);

// The gradient (clouds, out) of a pooled linear layer reaches only its winners: adds it to
// x_gradient and writes weight_gradient (out, in). All are float32.
void pool_backward(const Context& context, const Tensor& x, const Tensor& offsets,
                   const Tensor& winners, const Tensor& weight, const Tensor& gradient,
                   const Tensor& x_gradient, const Tensor& weight_gradient);

#ifdef POINTOPS_CPU
// Ends the calling thread's OpenMP pool, which starts again when it is next needed.
void release_threads();

// A float32 training layer in one pass; elsewhere Python puts torch's matrix product between
// affines. z = relu?(norm(x)) weight^T + bias; norm (3, in); sums (2, out) float64 of z and of its
// square.
void linear_forward(const Context& context, const Tensor& x, const Tensor& offsets,
                    const Tensor& mask, const Tensor& order, const Tensor& norm, bool relu,
                    const Tensor& weight, const Tensor& bias, const Tensor& z, const Tensor& sums);

// The full gradient of z is gradient + z_norm(z), where `gradient` may be None. The weight and its
// gradient are transposed, (in, out). x_gradient and sums (2, in) are as in affine_backward; the
// weight and x_gradient may both be None. bias_gradient (clouds, out).
void linear_backward(const Context& context, const Tensor& x, const Tensor& offsets,
                     const Tensor& mask, const Tensor& order, const Tensor& norm, bool relu,
                     const Tensor& weight, const Tensor& z, const Tensor& gradient,
                     const Tensor& z_norm, const Tensor& x_gradient, const Tensor& sums,
                     const Tensor& weight_gradient, const Tensor& bias_gradient);
#endif

}  // namespace pointops
