// The type dispatch of `affine` and `affine_backward`, for a back end that supplies the column
// loop: columns(element, clouds, width, mask, norm, sums).
#pragma once

#include "core/affine.h"
#include "kernel.h"

namespace pointops {

template <class... Types, class Columns>
void dispatch_affine(Columns columns, const Tensor& z, const Tensor& offsets, const Tensor& mask,
                     const Tensor& addend, const Tensor& norm, bool relu, const Tensor& result,
                     const Tensor& sums) {
  dispatch<Types...>(z, [&](auto stored) {
    using Z = decltype(stored);
    dispatch<Z, float>(result, [&](auto written) {
      using Result = decltype(written);
      const AffineElement<Z, Result> element{z.as<Z>(), addend.as<Z>(), floor_of(relu),
                                             result.as<Result>()};
      columns(element, clouds_of(z, offsets), z.size(2), mask.as<bool>(), norm, sums.as<double>());
    });
  });
}

template <class... Types, class Columns>
void dispatch_affine_backward(Columns columns, const Tensor& z, const Tensor& mask,
                              const Tensor& gradient, const Tensor& norm, bool relu,
                              const Tensor& z_gradient, const Tensor& sums) {
  dispatch<Types...>(z, [&](auto stored) {
    using Z = decltype(stored);
    dispatch<Z, float>(gradient, [&](auto given) {
      using Gradient = decltype(given);
      const AffineBackwardElement<Z, Gradient> element{z.as<Z>(), gradient.as<Gradient>(),
                                                       floor_of(relu), z_gradient.as<Z>()};
      columns(element, clouds_of(z, {}), z.size(2), mask.as<bool>(), norm, sums.as<double>());
    });
  });
}

}  // namespace pointops
