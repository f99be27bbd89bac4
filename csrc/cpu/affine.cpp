// Normalisation, activation and their gradients, each with its column sums in the same pass. Every
// thread takes a fixed run of rows, so the sums are the same from one run to the next.
#include "affine.h"

#include <vector>

#include "cpu/memory.h"
#include "cpu/parallel.h"

namespace pointops {
namespace {

template <bool HasOther, class Element>
void sum_row(const Element element, int64_t first, int64_t width, const float* norm, double* sums) {
#pragma omp simd
  for (int64_t column = 0; column < width; ++column) {
    const Terms terms =
        element.finish(first + column, load(element, first + column, HasOther),
                       {norm[column], norm[width + column], norm[2 * width + column]});
    sums[column] += terms.first, sums[width + column] += terms.second;
  }
}

struct Columns {
  int threads;

  template <class Element>
  void operator()(const Element& element, const Clouds& clouds, int64_t width, const bool* mask,
                  const Tensor& norm, double* sums) const {
    const Parts parts(threads, clouds.rows, kElementGrain / width);
    const int64_t stride = 2 * width + 8;  // a cache line apart
    std::vector<double> partial((clouds.count + parts.count) * stride);
    prefer_huge_pages(element.result, clouds.rows * width * sizeof(*element.result));
    parallel_for(threads, parts.count, [&](int64_t part) {
      clouds_in_part(clouds, parts, part, 1, [&](int64_t cloud, int64_t begin, int64_t end) {
        const auto kernel = element.other ? sum_row<true, Element> : sum_row<false, Element>;
        for (int64_t row = clouds.begin(cloud) + begin; row < clouds.begin(cloud) + end; ++row) {
          if (mask && !mask[row]) {
            memset(static_cast<void*>(element.result + row * width), 0,
                   width * sizeof(*element.result));
          } else {
            kernel(element, row * width, width, norm.as<float>() + cloud * norm.batch_stride(),
                   &partial[(cloud + part) * stride]);
          }
        }
      });
    });
    if (!sums) return;
    std::fill_n(sums, clouds.count * 2 * width, 0.0);
    for (int64_t part = 0; part < parts.count; ++part) {
      clouds_in_part(clouds, parts, part, 1, [&](int64_t cloud, int64_t, int64_t) {
        for (int64_t i = 0; i < 2 * width; ++i)
          sums[cloud * 2 * width + i] += partial[(cloud + part) * stride + i];
      });
    }
  }
};

}  // namespace

// Rows here may also be bfloat16 or, on CUDA, float16, and masked rows come out as zeros. A `norm`
// is float32 rows of centre, scale and shift, and means (z - centre) scale + shift.
// result = relu?(norm(z)) + addend, with z's type or float32, and may be z. addend is like z or
// None; norm (clouds or 1, 3, C); sums (clouds, 2, C) float64 are those of result and of its
// square, or None.
void affine(const Context& context, const Tensor& z, const Tensor& offsets, const Tensor& mask,
            const Tensor& addend, const Tensor& norm, bool relu, const Tensor& result,
            const Tensor& sums) {
  dispatch_affine<float, BFloat16>(Columns{context.threads}, z, offsets, mask, addend, norm, relu,
                                   result, sums);
}
POINTOPS_BIND(affine);

// With g the gradient that passes the ReLU: z_gradient = g scale, and sums (1, 2, C) float64 are
// those of g and of g (z - centre). z is (1, N, C); norm (1, 3, C). z_gradient may be the gradient.
void affine_backward(const Context& context, const Tensor& z, const Tensor& mask,
                     const Tensor& gradient, const Tensor& norm, bool relu,
                     const Tensor& z_gradient, const Tensor& sums) {
  dispatch_affine_backward<float, BFloat16>(Columns{context.threads}, z, mask, gradient, norm, relu,
                                            z_gradient, sums);
}
POINTOPS_BIND(affine_backward);

}  // namespace pointops
