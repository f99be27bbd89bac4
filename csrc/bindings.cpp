// The Python module of one back end. Tensors are read through their Python attributes, so no torch
// header or library is needed and one binary serves every torch version.
#include <pybind11/functional.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <map>
#include <utility>

#include "ops.h"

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

PYBIND11_MODULE(POINTOPS_MODULE, module) {
  torch_names = new TorchNames;
  module.attr("INTERFACE_VERSION") = kInterfaceVersion;
  py::class_<Context>(module, "Context", py::module_local())
      .def(py::init<int, int, uintptr_t, decltype(Context::allocate)>());

  const py::call_guard<py::gil_scoped_release> without_gil;
  module.def("backproject", backproject, without_gil);
  module.def("rgbd_to_cloud", rgbd_to_cloud, without_gil);
  module.def("knn", knn, without_gil);
  module.def("neighbor_max", neighbor_max, without_gil);
  module.def("neighbor_max_backward", neighbor_max_backward, without_gil);
  module.def("estimate_normals", estimate_normals, without_gil);
  module.def("voxel_assign", voxel_assign, without_gil);
  module.def("voxel_average", voxel_average, without_gil);
  module.def("fill_holes", fill_holes, without_gil);
  module.def("smooth_planes", smooth_planes, without_gil);
  module.def("guided_blur", guided_blur, without_gil);
  module.def("group_rows", group_rows, without_gil);
  module.def("shared_mlp", shared_mlp, without_gil);
  module.def("shared_mlp_max", shared_mlp_max, without_gil);
  module.def("affine", affine, without_gil);
  module.def("affine_backward", affine_backward, without_gil);
  module.def("pool_backward", pool_backward, without_gil);
#ifdef POINTOPS_CPU
  module.def("release_threads", release_threads, without_gil);
  module.def("linear_forward", linear_forward, without_gil);
  module.def("linear_backward", linear_backward, without_gil);
#else
  module.def("check_device", check_device, without_gil);
#endif
}
