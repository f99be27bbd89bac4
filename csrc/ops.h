// The interface that every back end implements. Python has checked the arguments and allocated the
// outputs, which come last. Rows are (B, N, C), or (1, N, C) with `offsets`; T is float or double.
#pragma once

#include <cstdint>
#include <vector>

#include "tensor.h"

namespace pointops {

// Raise with any change to this file, together with INTERFACE_VERSION in pointops/backend.py.
constexpr int kInterfaceVersion = 1;

struct Context {
  int threads;
};

// depth (B, H, W) uint16 or T; intrinsics (B or 1, 3, 3) T; rgb (B, H, W, 3) uint8, uint16, T or
// None; points (B, H, W, 3 or 6) T.
void backproject(const Context& context, const Tensor& depth, const Tensor& intrinsics,
                 const Tensor& rgb, double depth_scale, bool linearize, const Tensor& points);

// As backproject; normals (B, H, W, 3) T.
void rgbd_to_cloud(const Context& context, const Tensor& depth, const Tensor& intrinsics,
                   const Tensor& rgb, double depth_scale, bool linearize, int64_t k,
                   const Tensor& points, const Tensor& normals);

// With no queries the points are the queries. distances (B, M, k) T; indices (B, M, k) int64.
void knn(const Context& context, const Tensor& points, const Tensor& offsets, const Tensor& queries,
         const Tensor& query_offsets, const Tensor& distances, const Tensor& indices);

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
// between layers. result (B, N, out) is zero in rows that `order` omits.
void shared_mlp(const Context& context, const Tensor& x, const Tensor& offsets, const Tensor& order,
                const std::vector<Tensor>& weights, const std::vector<Tensor>& biases,
                bool last_relu, const Tensor& result);

// The maximum of shared_mlp over each cloud; zero for a cloud with no rows. pooled (clouds, out).
void shared_mlp_max(const Context& context, const Tensor& x, const Tensor& offsets,
                    const Tensor& order, const std::vector<Tensor>& weights,
                    const std::vector<Tensor>& biases, bool last_relu, const Tensor& pooled);

}  // namespace pointops
