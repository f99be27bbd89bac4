// The Python module of one back end. Tensors are read through their Python attributes, so no torch
// header or library is needed and one binary serves every torch version.
#include <pybind11/functional.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <map>
#include <string>

#include "ops.h"

namespace py = pybind11;
using namespace pointops;

template <>
struct py::detail::type_caster<Tensor> {
  PYBIND11_TYPE_CASTER(Tensor, py::detail::const_name("torch.Tensor | None"));

  bool load(py::handle tensor, bool) {
    static const std::map<std::string, DType> kDTypes = {
        {"torch.bool", DType::kBool},        {"torch.uint8", DType::kUInt8},
        {"torch.uint16", DType::kUInt16},    {"torch.int32", DType::kInt32},
        {"torch.int64", DType::kInt64},      {"torch.float32", DType::kFloat32},
        {"torch.float64", DType::kFloat64},  {"torch.float16", DType::kFloat16},
        {"torch.bfloat16", DType::kBFloat16}};
    if (tensor.is_none()) return true;
    if (!tensor.attr("is_contiguous")().cast<bool>()) return false;
    value.given = true;
    value.on_host = tensor.attr("is_cpu").cast<bool>();
    value.data = reinterpret_cast<void*>(tensor.attr("data_ptr")().cast<uintptr_t>());
    value.dtype = kDTypes.at(py::str(tensor.attr("dtype")));
    for (py::handle size : tensor.attr("shape"))
      value.shape.at(value.rank++) = size.cast<int64_t>();
    return true;
  }
};

PYBIND11_MODULE(POINTOPS_MODULE, module) {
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
  module.def("linear_forward", linear_forward, without_gil);
  module.def("linear_backward", linear_backward, without_gil);
#else
  module.def("check_device", check_device, without_gil);
#endif
}
