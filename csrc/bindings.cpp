// The Python module of one back end. Tensors are read through their Python attributes, so no torch
// header or library is needed and one binary serves every torch version.
#include <pybind11/functional.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <map>
#include <utility>

#include "kernel.h"

namespace py = pybind11;
using namespace pointops;

namespace {

py::handle interned(const char* name) { return PyUnicode_InternFromString(name); }

// Looked up once, since a small call would spend most of its time on them.
struct TorchNames {
  py::handle is_contiguous = interned("is_contiguous"), is_cpu = interned("is_cpu"),
             data_ptr = interned("data_ptr"), dtype = interned("dtype"), shape = interned("shape");
  std::map<PyObject*, DType> dtypes;

  TorchNames() {
    const py::module_ torch = py::module_::import("torch");
    for (const auto& [name, type] : {std::pair{"bool", DType::kBool},
                                     {"uint8", DType::kUInt8},
                                     {"uint16", DType::kUInt16},
                                     {"int32", DType::kInt32},
                                     {"int64", DType::kInt64},
                                     {"float16", DType::kFloat16},
                                     {"bfloat16", DType::kBFloat16},
                                     {"float32", DType::kFloat32},
                                     {"float64", DType::kFloat64}}) {
      dtypes[torch.attr(name).ptr()] = type;
    }
  }
};

const TorchNames* torch_names;

const std::map<std::string, Precision> precisions{
    {"float32", kFloat32}, {"tf32", kTf32}, {"float16", kFloat16}, {"bfloat16", kBFloat16}};

// Kernel files add to it as the module loads, in any order, so it is made on first use.
std::map<std::string, PrepareCall>& kernels() {
  static std::map<std::string, PrepareCall> added;
  return added;
}

}  // namespace

template <>
struct py::detail::type_caster<Tensor> {
  PYBIND11_TYPE_CASTER(Tensor, py::detail::const_name("torch.Tensor | None"));

  bool load(py::handle tensor, bool) {
    if (tensor.is_none()) return true;
    if (!tensor.attr(torch_names->is_contiguous)().cast<bool>()) return false;
    value.given = true;
    value.on_host = tensor.attr(torch_names->is_cpu).cast<bool>();
    value.data = reinterpret_cast<void*>(tensor.attr(torch_names->data_ptr)().cast<uintptr_t>());
    value.dtype = torch_names->dtypes.at(tensor.attr(torch_names->dtype).ptr());
    for (py::handle size : py::tuple(tensor.attr(torch_names->shape)))
      value.shape.at(value.rank++) = size.cast<int64_t>();
    return true;
  }
};

struct pointops::PythonArguments {
  py::args values;
  size_t taken = 0;
};

template <class T>
T pointops::take(PythonArguments& arguments) {
  const py::object value = arguments.values[arguments.taken++];
  if constexpr (std::is_same_v<T, Precision>) {
    return precisions.at(value.cast<std::string>());
  } else {
    return value.cast<T>();
  }
}

template Context pointops::take(PythonArguments&);
template Tensor pointops::take(PythonArguments&);
template Precision pointops::take(PythonArguments&);
template bool pointops::take(PythonArguments&);
template int64_t pointops::take(PythonArguments&);
template double pointops::take(PythonArguments&);
template std::vector<Tensor> pointops::take(PythonArguments&);
template std::vector<int64_t> pointops::take(PythonArguments&);

bool pointops::add_to_module(const char* name, PrepareCall prepare) {
  return kernels().emplace(name, std::move(prepare)).second;
}

PYBIND11_MODULE(POINTOPS_MODULE, module) {
  torch_names = new TorchNames;
  module.attr("SOURCE_HASH") = POINTOPS_SOURCE_HASH;
  module.attr("MAX_LAYERS") = kMaxLayers;
  py::class_<Context>(module, "Context", py::module_local())
      .def(py::init<int, int, uintptr_t, decltype(Context::allocate)>());
  for (const auto& [name, prepare] : kernels()) {
    module.def(name.c_str(), [&prepare = prepare](py::args values) {
      PythonArguments arguments{std::move(values)};
      const std::function<void()> call = prepare(arguments);
      if (arguments.taken < arguments.values.size()) throw py::type_error("too many arguments");
      const py::gil_scoped_release without_gil;
      call();
    });
  }
}
