// What a kernel file needs to offer a function to Python, without any Python header.
//
// Python has checked the arguments and allocated the outputs, which come last. Every back end has
// the same functions, and the CPU's file describes their arguments. Rows are (B, N, C), or (1, N,
// C) with `offsets`; T is float or double.
#pragma once

#include <cstdint>
#include <functional>
#include <tuple>
#include <vector>

#include "tensor.h"

namespace pointops {

struct Context {
  int threads;  // CPU
  int device;   // CUDA, as are the rest
  uintptr_t stream;
  std::function<uintptr_t(int64_t bytes)> allocate;  // scratch that lasts until the op returns
};

// The operands of the layers' products on CUDA. Sums are float32, and the CPU always uses kFloat32.
enum Precision { kFloat32, kTf32, kFloat16, kBFloat16 };
constexpr int kMaxLayers = 16;  // of one call, so that a stack fits a CUDA kernel's parameters
// Grouping a row by similarity costs about as much as it saves in a stack of this many weights.
constexpr int64_t kFewestWeightsToGroup = 16384;

struct PythonArguments;

// Takes the next argument. bindings.cpp lists the types that it can be.
template <class T>
T take(PythonArguments& arguments);

// Reads a call's arguments, and returns the call, which needs nothing more of Python.
using PrepareCall = std::function<std::function<void()>(PythonArguments&)>;
bool add_to_module(const char* name, PrepareCall prepare);

template <class... Parameters>
bool bind_kernel(const char* name, void (*kernel)(Parameters...)) {
  return add_to_module(name, [=](PythonArguments& arguments) {
    // Braces take them from left to right.
    std::tuple<std::decay_t<Parameters>...> values{take<std::decay_t<Parameters>>(arguments)...};
    return [kernel, values = std::move(values)] { std::apply(kernel, values); };
  });
}

#define POINTOPS_BIND(kernel) \
  [[maybe_unused]] static const bool bound_##kernel = bind_kernel(#kernel, kernel)

}  // namespace pointops
