// Frame to normals, with the pixel grid as the index.
//
// Adjacent pixels of a row are the SIMD lanes. In padded planes of x, y and z, one unaligned load
// gives every lane its own neighbour at some offset. Square rings of offsets are scanned until no
// pixel outside the window could be nearer than a lane's k-th, so the neighbours are exact. The few
// pixels that run out of rings go to the tree search.
#include "rgbd_to_cloud.h"

#include <mutex>

#include "core/camera.h"
#include "cpu/normals.h"

namespace pointops {
namespace {

constexpr int kRings = 8;          // at k = 16, enough for all but 0.2 to 3 % of a sensor's pixels
constexpr int kMostInWindow = 64;  // a larger k rarely fits the rings
constexpr int kLongestSide =
    1 << 24;  // pixel coordinates are exact in float, and places fit an index

template <class T>
class PixelWindows {
 public:
  // Holes and padding are at infinity, where they are nobody's k-th.
  PixelWindows(int threads, const T* rows, int64_t stride, int64_t height, int64_t width)
      : width_(width),
        pitch_(width + 2 * kRings + kLanes),
        plane_(pitch_ * (height + 2 * kRings)),
        xyz_(3 * plane_) {
    parallel_rows(threads, height + 2 * kRings, width, [&](int64_t line) {
      T* x = &xyz_[line * pitch_];
      for (int axis = 0; axis < 3; ++axis) std::fill_n(x + axis * plane_, pitch_, T(INFINITY));
      for (int64_t u = 0; line >= kRings && line < height + kRings && u < width; ++u) {
        const Xyz<T> point = load_xyz(rows + ((line - kRings) * width + u) * stride);
        if (!is_present(point)) continue;
        x[kRings + u] = point.x, x[plane_ + kRings + u] = point.y,
                   x[2 * plane_ + kRings + u] = point.z;
      }
    });
    // A place counts from the window's corner. It rises with the pixel index, and so breaks ties
    // alike.
    for (int ring = 0; ring <= kRings; ++ring) {
      for (int y = -ring; y <= ring; ++y) {
        for (int x = -ring; x <= ring; x += abs(y) == ring ? 1 : 2 * ring) {
          places_.push_back(int32_t((kRings + y) * pitch_ + kRings + x));
        }
      }
    }
  }

  // Writes a row's normals, and appends the pixels that it leaves to `pending`.
  void fit_row(const Camera<T>& camera, int64_t v, int k, Nearest<T, 16>& nearest, T* normals,
               std::vector<int32_t>& pending) const {
    Vec<T> lanes;
    for (int lane = 0; lane < kLanes; ++lane) lanes.raw[lane] = T(lane);
    for (int64_t u = 0; u < width_; u += kLanes) {
      const T* corner = &xyz_[v * pitch_ + u];
      const Xyz<Vec<T>> center = load(corner + places_[0]);
      const IntVec<T> present = center.z < Vec<T>(T(INFINITY));
      const Xyz<Vec<T>> queries = select_xyz(present, center, convert<Vec<T>>(Xyz<T>{}));
      IntVec<T> finished(0);
      nearest.clear();
      for (int ring = first_ring(k), seen = 0; ring <= kRings && any(present & ~finished); ++ring) {
        const int32_t* places = places_.data() + seen;
        const int count = (2 * ring + 1) * (2 * ring + 1) - seen;
        nearest.offer(count, [&](int i) {
          return std::pair(squared_distance(queries, load(corner + places[i])), places[i]);
        });
        nearest.finish();
        seen += count;
        finished = present & camera.all_farther_beyond(T(ring + 1), Vec<T>(T(u)) + lanes,
                                                       Vec<T>(T(v)), queries, nearest.limit());
      }
      Xyz<Vec<T>> found = convert<Vec<T>>(Xyz<T>{});
      if (any(finished)) {
        const auto point_at = [&](int lane, int64_t place) {
          const T* x = corner + place + lane;
          return Xyz<T>{x[0], x[plane_], x[2 * plane_]};
        };
        found = select_xyz(finished, fit_normals(queries, nearest, k, finished, Xyz<T>{}, point_at),
                           found);
      }
      for (int lane = 0; lane < std::min<int64_t>(kLanes, width_ - u); ++lane) {
        store_lane(found, lane, normals + 3 * (v * width_ + u + lane));
      }
      for (uint32_t left = lane_bits(present & ~finished); left; left &= left - 1) {
        pending.push_back(int32_t(v * width_ + u + __builtin_ctz(left)));
      }
    }
  }

 private:
  static constexpr int kLanes = Vec<T>::kLanes;

  // Even facing the camera, k pixels fill a disc that smaller windows cannot vouch for.
  static int first_ring(int k) { return int(std::ceil(std::sqrt(k / 3.0))); }

  POINTOPS_INLINE Xyz<Vec<T>> load(const T* x) const {
    return {Vec<T>::load(x), Vec<T>::load(x + plane_), Vec<T>::load(x + 2 * plane_)};
  }

  const int64_t width_, pitch_, plane_;
  const Buffer<T> xyz_;
  std::vector<int32_t> places_;  // ring by ring
};

template <class T>
void frame_normals(int threads, const Camera<T>& camera, const T* rows, int64_t stride,
                   int64_t height, int64_t width, int k, T* normals) {
  std::vector<int32_t> pending;
  {
    const PixelWindows<T> windows(threads, rows, stride, height, width);
    std::mutex mutex;
    parallel_workers(threads, height, [&](Tasks& tasks) {
      Nearest<T, 16> nearest(k);
      std::vector<int32_t> left;
      for (int64_t v; tasks.take(v);) windows.fit_row(camera, v, k, nearest, normals, left);
      const std::lock_guard<std::mutex> lock(mutex);
      pending.insert(pending.end(), left.begin(), left.end());
    });
  }
  if (pending.empty()) return;
  const Buffer<T> queries(3 * pending.size());
  for (size_t i = 0; i < pending.size(); ++i)
    std::copy_n(rows + pending[i] * stride, 3, &queries[3 * i]);
  search_normals(threads, Tree<T>(threads, rows, height * width, stride),
                 Tree<T>(threads, queries.data(), pending.size(), 3), rows, stride, k, Xyz<T>{},
                 [&](int64_t i) { return normals + 3 * int64_t(pending[i]); });
}

}  // namespace

// As backproject; normals (B, H, W, 3) T.
void rgbd_to_cloud(const Context& context, const Tensor& depth, const Tensor& intrinsics,
                   const Tensor& rgb, double depth_scale, bool linearize, int64_t k,
                   const Tensor& points, const Tensor& normals) {
  backproject(context, depth, intrinsics, rgb, depth_scale, linearize, points);
  const int64_t height = points.size(1), width = points.size(2), stride = points.size(3);
  Tensor rows = points;
  rows.rank = 3;
  rows.shape = {points.size(0), height * width, stride};
  if (k > kMostInWindow || std::min(height, width) < kRings ||
      std::max(height, width) > kLongestSide) {
    return estimate_normals(context, rows, {}, k, {}, normals);
  }
  dispatch<float, double>(points, [&](auto real) {
    using T = decltype(real);
    prefer_huge_pages(normals.data, normals.elements() * sizeof(T));
    parallel_clouds(context.threads, clouds_of(rows, {}), [&](int64_t frame, int threads) {
      const Camera<T> camera(intrinsics.as<T>() + frame * intrinsics.batch_stride());
      const int64_t first = frame * height * width;
      frame_normals(threads, camera, points.as<T>() + first * stride, stride, height, width, int(k),
                    normals.as<T>() + 3 * first);
    });
  });
}
POINTOPS_BIND(rgbd_to_cloud);

}  // namespace pointops
