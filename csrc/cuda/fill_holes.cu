// Pull-push hole filling (core/fill_holes.h), a thread per pixel. Large levels of the pyramid take
// a launch each way. The small ones would be all launch latency, so one block per frame does them
// together, with barriers between levels. Every level lives in global memory.
#include "core/fill_holes.h"
#include "cuda/grid.h"

namespace pointops {
namespace {

constexpr int kSmallPixels = 4096;
constexpr int kSmallLevels = 13;  // 1 x 4096 halves twelve times

POINTOPS_DEVICE PyramidLevel of_frame(PyramidLevel level, int64_t frame) {
  level.values += frame * level.channels * level.pixels();
  level.weights += frame * level.pixels();
  return level;
}

PyramidLevel coarser(const Context& context, const PyramidLevel& fine, int64_t frames) {
  const int64_t height = ceil_div(fine.height, 2), width = ceil_div(fine.width, 2);
  float* storage = gpu::scratch<float>(context, frames * (fine.channels + 1) * height * width);
  return {storage + frames * height * width, storage, fine.channels, height, width};
}

struct SmallLevels {
  static constexpr int kThreads = 512, kBlocksPerSm = 1;
  PyramidLevel levels[kSmallLevels];
  int count;
  float* result;  // of levels[0]

  POINTOPS_DEVICE void operator()() const {
    const int64_t frame = gpu::block_index();
    for (int i = 1; i < count; ++i) {
      const PyramidLevel fine = of_frame(levels[i - 1], frame), coarse = of_frame(levels[i], frame);
      for (int pixel = gpu::thread_index(); pixel < coarse.pixels(); pixel += kThreads) {
        pull_pixel(fine, coarse, pixel / int(coarse.width), pixel % int(coarse.width));
      }
      gpu::block_barrier();
    }
    for (int i = count - 1; i > 0; --i) {
      const PyramidLevel fine = of_frame(levels[i - 1], frame), coarse = of_frame(levels[i], frame);
      float* target = i > 1 ? fine.values : result + frame * fine.channels * fine.pixels();
      for (int pixel = gpu::thread_index(); pixel < fine.pixels(); pixel += kThreads) {
        push_pixel(coarse, fine, pixel / int(fine.width), pixel % int(fine.width), target);
      }
      gpu::block_barrier();
    }
  }
};

void fill_level(const Context& context, const PyramidLevel fine, int64_t frames, float* result) {
  const PyramidLevel coarse = coarser(context, fine, frames);
  if (fine.pixels() <= kSmallPixels) {
    SmallLevels kernel{{fine, coarse}, 2, result};
    for (; kernel.levels[kernel.count - 1].pixels() > 1; ++kernel.count) {
      kernel.levels[kernel.count] = coarser(context, kernel.levels[kernel.count - 1], frames);
    }
    return gpu::launch(context, kernel, frames);
  }
  gpu::for_each(context, frames * coarse.pixels(), [=] POINTOPS_LAMBDA(int64_t index) {
    const gpu::Quotient frame = gpu::divide(index, coarse.pixels()),
                        line = gpu::divide(frame.rest, coarse.width);
    pull_pixel(of_frame(fine, frame.whole), of_frame(coarse, frame.whole), line.whole, line.rest);
  });
  fill_level(context, coarse, frames, coarse.values);
  gpu::for_each(context, frames * fine.pixels(), [=] POINTOPS_LAMBDA(int64_t index) {
    const gpu::Quotient frame = gpu::divide(index, fine.pixels()),
                        line = gpu::divide(frame.rest, fine.width);
    push_pixel(of_frame(coarse, frame.whole), of_frame(fine, frame.whole), line.whole, line.rest,
               result + frame.whole * fine.channels * fine.pixels());
  });
}

}  // namespace

void fill_holes(const Context& context, const Tensor& image, const Tensor& weight,
                const Tensor& result) {
  fill_level(context,
             {image.as<float>(), weight.as<float>(), image.size(1), image.size(2), image.size(3)},
             image.size(0), result.as<float>());
}
POINTOPS_BIND(fill_holes);

}  // namespace pointops
