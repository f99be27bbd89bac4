// Frame to normals, with the pixel grid as the index.
//
// A block back-projects a 16x16 tile of depth and its halo into shared memory. Each thread then
// scans square rings around its pixel, with its list in registers, until no pixel outside the
// window could be nearer than its k-th (Camera::all_farther_beyond), so the neighbours are exact.
// The few pixels that run out of halo go to the tree, with a warp each (lone_search.h); if they are
// many, the rest get a thread each (search.h). That tree needs no sort: a warp's 8x4 pixels are a
// leaf, and a tile is their parent.
#include "cuda/frames.h"
#include "cuda/lone_search.h"
#include "cuda/normals.h"
#include "rgbd_to_cloud.h"

namespace pointops {
namespace {

constexpr int kTile = 16;
constexpr int kHalo = 8;  // at k = 16, enough for a surface turned about 80 degrees from the camera
constexpr int kSide = kTile + 2 * kHalo;
constexpr int kPitch = kSide + 8;  // puts a warp's four rows of 3-word points in different banks
constexpr int kTilePixels = kTile * kTile;
constexpr int kPixelsPerLoneQuery = 8;  // denser queries have neighbours to share a warp with

template <class T, class List>
struct TileNormals {
  static constexpr int kThreads = kTilePixels, kBlocksPerSm = 1;
  static constexpr int kSharedBytes = kSide * kPitch * sizeof(Xyz<T>);
  Frames<T> frames;
  int k;  // 0 leaves every pixel to the tree
  T* normals;
  TreePoint<T>* tree_points;
  LoneQueries lone;
  bool* pending;  // neither done nor among the lone

  POINTOPS_DEVICE void operator()() const {
    const gpu::Quotient line = gpu::divide(gpu::block_index(), ceil_div(frames.width, kTile));
    const gpu::Quotient frame = gpu::divide(line.whole, ceil_div(frames.height, kTile));
    const int64_t top = frame.rest * kTile, left = line.rest * kTile;
    const Camera<T> camera = frames.camera(frame.whole);
    Xyz<T>* tile = reinterpret_cast<Xyz<T>*>(gpu::shared_memory());
    for (int i = gpu::thread_index(); i < kSide * kSide; i += kThreads) {
      const int64_t v = top - kHalo + i / kSide, u = left - kHalo + i % kSide;
      const Xyz<T> absent{T(NAN), T(NAN), T(NAN)};
      const Xyz<T> point = inside(v, u) ? frames.point(camera, frame.whole, v, u) : absent;
      tile[i / kSide * kPitch + i % kSide] = select_xyz(is_present(point), point, absent);
    }
    gpu::block_barrier();

    const int x = gpu::warp_index() % 2 * 8 + gpu::lane_index() % 8;
    const int y = gpu::warp_index() / 2 * 4 + gpu::lane_index() / 8;
    const int64_t v = top + y, u = left + x;
    const int center = (y + kHalo) * kPitch + x + kHalo;
    const Xyz<T> query = tile[center];
    Xyz<T> normal{};
    const bool done =
        !is_present(query) || (k > 0 && fit_in_window(tile, center, camera, T(u), T(v), normal));

    const int64_t position = gpu::block_index() * kThreads + gpu::thread_index();
    const int64_t pixel = v * frames.width + u;
    tree_points[position] = {query, inside(v, u) ? int32_t(pixel) : 0};
    pending[position] = !done && !(k > 0 && lone.add(int32_t(position)));
    if (done && inside(v, u))
      store_xyz(normal, normals + 3 * (frame.whole * frames.height * frames.width + pixel));
  }

  POINTOPS_DEVICE bool inside(int64_t v, int64_t u) const {
    return v >= 0 && v < frames.height && u >= 0 && u < frames.width;
  }

  // Places in the tile rise with the pixel index, so they break ties as that would.
  POINTOPS_DEVICE bool fit_in_window(const Xyz<T>* tile, int center, const Camera<T>& camera, T u,
                                     T v, Xyz<T>& normal) const {
    const Xyz<T> query = tile[center];
    List list(k);
    list.offer(Key<T>::of(0, center));
    for (int ring = 1; ring <= kHalo; ++ring) {
      for (int i = 0; i < 8 * ring; ++i) {
        const int along = i / 4 - ring;  // i % 4 turns the ring's top side by quarters
        const int offset = i & 1 ? along * kPitch + ring : along - ring * kPitch;
        const int place = i & 2 ? center - offset : center + offset;
        list.offer(Key<T>::of(squared_distance(query, tile[place]), place));
      }
      if (camera.all_farther_beyond(T(ring + 1), u, v, query, list.limit().squared_distance())) {
        normal = fit_normal(query, list, Xyz<T>{}, [&](int32_t place) { return tile[place]; });
        return true;
      }
    }
    return false;
  }
};

template <class T>
void frame_normals(const Context& context, const Frames<T>& frames, int64_t k, const Tensor& points,
                   T* normals) {
  const int64_t pixels = frames.height * frames.width;
  const int64_t padded =
      ceil_div(frames.height, kTile) * ceil_div(frames.width, kTile) * kTilePixels;
  const int64_t positions = gpu::checked_rows(frames.count * padded);
  if (positions == 0) return;
  auto* tree_points = gpu::scratch<TreePoint<T>>(context, positions);
  bool* pending = gpu::scratch<bool>(context, positions);
  const int listed = int(smaller(k, pixels)), in_tiles = listed <= kMostInRegisters ? listed : 0;
  const int32_t most_lone = in_tiles ? int32_t(positions / kPixelsPerLoneQuery) : 0;
  const LoneQueries lone{gpu::scratch<int32_t>(context, most_lone), gpu::zeros<int32_t>(context, 1),
                         most_lone};
  with_register_list<T>(in_tiles, [&](auto* list) {
    using Kernel = TileNormals<T, std::remove_pointer_t<decltype(list)>>;
    gpu::launch(context, Kernel{frames, in_tiles, normals, tree_points, lone, pending},
                positions / kTilePixels, Kernel::kSharedBytes);
  });
  const Tree<T> tree =
      build_tree<T>(context, {tree_points, {frames.count, positions, padded, nullptr}});
  const Clouds clouds{frames.count, frames.count * pixels, pixels, nullptr};
  const NormalWriter<T> writer{points.as<T>(), points.size(3), clouds, nullptr, 0, normals};
  search_lone(context, tree, lone, listed, writer);
  search_normals<T>(context, {tree, tree, pending, listed}, writer);
}

}  // namespace

void rgbd_to_cloud(const Context& context, const Tensor& depth, const Tensor& intrinsics,
                   const Tensor& rgb, double depth_scale, bool linearize, int64_t k,
                   const Tensor& points, const Tensor& normals) {
  backproject(context, depth, intrinsics, rgb, depth_scale, linearize, points);
  dispatch<float, double>(points, [&](auto real) {
    using T = decltype(real);
    frame_normals<T>(context, {depth, intrinsics, depth_scale}, k, points, normals.as<T>());
  });
}
POINTOPS_BIND(rgbd_to_cloud);

}  // namespace pointops
