// What the kernels know of a torch tensor: a pointer to contiguous elements, a type and a shape.
#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>
#include <type_traits>

#include "core/clouds.h"

namespace pointops {

enum class DType {
  kBool,
  kUInt8,
  kUInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64
};

struct Float16;
struct BFloat16;

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) return DType::kBool;
  if constexpr (std::is_same_v<T, uint8_t>) return DType::kUInt8;
  if constexpr (std::is_same_v<T, uint16_t>) return DType::kUInt16;
  if constexpr (std::is_same_v<T, int32_t>) return DType::kInt32;
  if constexpr (std::is_same_v<T, int64_t>) return DType::kInt64;
  if constexpr (std::is_same_v<T, Float16>) return DType::kFloat16;
  if constexpr (std::is_same_v<T, BFloat16>) return DType::kBFloat16;
  if constexpr (std::is_same_v<T, float>) return DType::kFloat32;
  if constexpr (std::is_same_v<T, double>) return DType::kFloat64;
}

struct Tensor {
  bool given = false;  // false for Python's None, whose data is null
  bool on_host = true;
  void* data = nullptr;
  DType dtype = DType::kFloat32;
  int rank = 0;
  std::array<int64_t, 4> shape{};

  explicit operator bool() const { return given; }

  // Negative axes count from the end.
  int64_t size(int axis) const { return shape[axis < 0 ? rank + axis : axis]; }

  int64_t elements() const {
    int64_t product = 1;
    for (int axis = 0; axis < rank; ++axis) product *= shape[axis];
    return product;
  }

  template <class T>
  T* as() const {
    if (given && dtype != dtype_of<T>()) throw std::logic_error("unexpected tensor type");
    return static_cast<T*>(data);
  }

  // Elements between the entries of a leading axis that is either per cloud or, with size 1,
  // shared.
  int64_t batch_stride() const { return size(0) > 1 ? elements() / size(0) : 0; }
};

// The clouds in a (B, N, ...) batch, or in a (1, N, ...) one that `offsets` divides.
inline Clouds clouds_of(const Tensor& rows, const Tensor& offsets) {
  const int64_t count = offsets ? offsets.size(0) - 1 : rows.size(0);
  return {count, rows.size(0) * rows.size(1), rows.size(1), offsets.as<int64_t>()};
}

// Calls `body` with a value of whichever of `Types` the tensor holds.
template <class... Types, class Body>
void dispatch(const Tensor& tensor, Body&& body) {
  const bool found = ((tensor.dtype == dtype_of<Types>() && (body(Types{}), true)) || ...);
  if (!found) throw std::logic_error("unexpected tensor type");
}

}  // namespace pointops
