// Normalisation, activation and their gradients, each with its column sums in the same pass. A warp
// takes 32 adjacent columns down a run of rows, with each column's norm and float64 sums in one
// lane's registers. It adds them to global memory at the end of the run and of each cloud.
#include "affine.h"
#include "cuda/grid.h"

namespace pointops {

struct Float16 {
  uint16_t bits;

  POINTOPS_DEVICE explicit operator float() const { return gpu::float16_to_float(bits); }
};

POINTOPS_DEVICE float store(float value, Float16& place) {
  place.bits = gpu::float_to_float16(value);
  return float(place);
}

namespace {

template <class Element>
struct ColumnRuns {
  static constexpr int kThreads = 128, kBlocksPerSm = 1;
  static constexpr int kRunRows = 64;  // enough to make the atomics rare, few enough to fill a card
  static constexpr int kLoadsInFlight = 8;  // a store may alias the next load, so loads go first
  Element element;
  Clouds clouds;
  int64_t width;
  const bool* mask;
  const float* norms;
  int64_t norm_stride;
  double* sums;  // or null: float64 is slow on most cards

  POINTOPS_INLINE int64_t padded_width() const { return ceil_div(width, gpu::kWarp) * gpu::kWarp; }

  POINTOPS_DEVICE void operator()() const {
    const gpu::Quotient run =
        gpu::divide(gpu::block_index() * kThreads + gpu::thread_index(), padded_width());
    const int64_t column = run.rest, last = smaller((run.whole + 1) * kRunRows, clouds.rows);
    if (column >= width) return;
    for (int64_t row = run.whole * kRunRows; row < last;) {
      const int64_t cloud = clouds.cloud_of(row), end = smaller(clouds.begin(cloud + 1), last);
      const float* values = norms + cloud * norm_stride + column;
      const Norm<float> norm{values[0], values[width], values[2 * width]};
      Terms total{0, 0};
      for (; row < end; row = smaller(row + kLoadsInFlight, end)) {
        Loaded loaded[kLoadsInFlight];
        bool present[kLoadsInFlight];
        POINTOPS_UNROLL
        for (int j = 0; j < kLoadsInFlight; ++j) {
          const int64_t at = smaller(row + j, end - 1);
          loaded[j] = load(element, at * width + column, element.other);
          present[j] = !mask || mask[at];
        }
        POINTOPS_UNROLL
        for (int j = 0; j < kLoadsInFlight; ++j) {
          const int64_t i = (row + j) * width + column;
          if (row + j >= end) continue;
          if (present[j]) {
            const Terms terms = element.finish(i, loaded[j], norm);
            if (sums) total.first += terms.first, total.second += terms.second;
          } else {
            store(0.f, element.result[i]);
          }
        }
      }
      if (!sums) continue;
      gpu::atomic_add(sums + 2 * cloud * width + column, total.first);
      gpu::atomic_add(sums + (2 * cloud + 1) * width + column, total.second);
    }
  }
};

struct Columns {
  const Context& context;

  template <class Element>
  void operator()(const Element& element, const Clouds& clouds, int64_t width, const bool* mask,
                  const Tensor& norm, double* sums) const {
    const ColumnRuns<Element> kernel{
        element, clouds, width, mask, norm.as<float>(), norm.batch_stride(), sums};
    if (sums) gpu::fill_bytes(context, sums, 0, clouds.count * 2 * width * sizeof(double));
    gpu::launch(
        context, kernel,
        ceil_div(ceil_div(clouds.rows, kernel.kRunRows) * kernel.padded_width(), kernel.kThreads));
  }
};

}  // namespace

void affine(const Context& context, const Tensor& z, const Tensor& offsets, const Tensor& mask,
            const Tensor& addend, const Tensor& norm, bool relu, const Tensor& result,
            const Tensor& sums) {
  dispatch_affine<float, Float16, BFloat16>(Columns{context}, z, offsets, mask, addend, norm, relu,
                                            result, sums);
}
POINTOPS_BIND(affine);

void affine_backward(const Context& context, const Tensor& z, const Tensor& mask,
                     const Tensor& gradient, const Tensor& norm, bool relu,
                     const Tensor& z_gradient, const Tensor& sums) {
  dispatch_affine_backward<float, Float16, BFloat16>(Columns{context}, z, mask, gradient, norm,
                                                     relu, z_gradient, sums);
}
POINTOPS_BIND(affine_backward);

}  // namespace pointops
