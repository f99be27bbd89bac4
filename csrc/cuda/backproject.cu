// Back-projection, bound by writing its output. Each thread makes one pixel's row in shared memory,
// and the block then writes its rows to global memory in one contiguous run.
#include "cuda/frames.h"

namespace pointops {
namespace {

template <class T, class Color>
struct Backproject {
  static constexpr int kThreads = 256, kBlocksPerSm = 1;
  Frames<T> frames;
  const Color* rgb;  // or null
  bool linearize;
  T* points;

  POINTOPS_DEVICE void operator()() const {
    const int columns = rgb ? 6 : 3, thread = gpu::thread_index();
    const int64_t first = gpu::block_index() * kThreads;
    const int count =
        int(smaller<int64_t>(kThreads, frames.count * frames.height * frames.width - first));
    T* rows = reinterpret_cast<T*>(gpu::shared_memory());
    if (thread < count) {
      const gpu::Quotient line = gpu::divide(first + thread, frames.width);
      const gpu::Quotient frame = gpu::divide(line.whole, frames.height);
      T* row = rows + thread * columns;
      store_xyz(frames.point(frames.camera(frame.whole), frame.whole, frame.rest, line.rest), row);
      for (int i = 3; i < columns; ++i)
        row[i] = decode_color<T>(rgb[3 * (first + thread) + i - 3], linearize);
    }
    gpu::block_barrier();
    for (int i = thread; i < count * columns; i += kThreads) points[first * columns + i] = rows[i];
  }
};

}  // namespace

void backproject(const Context& context, const Tensor& depth, const Tensor& intrinsics,
                 const Tensor& rgb, double depth_scale, bool linearize, const Tensor& points) {
  dispatch<float, double>(points, [&](auto real) {
    using T = decltype(real);
    dispatch<uint8_t, uint16_t, T>(rgb ? rgb : points, [&](auto color) {
      using Kernel = Backproject<T, decltype(color)>;
      const Kernel kernel{
          {depth, intrinsics, depth_scale}, rgb.as<decltype(color)>(), linearize, points.as<T>()};
      gpu::launch(context, kernel, ceil_div(depth.elements(), Kernel::kThreads),
                  Kernel::kThreads * 6 * sizeof(T));
    });
  });
}
POINTOPS_BIND(backproject);

}  // namespace pointops
