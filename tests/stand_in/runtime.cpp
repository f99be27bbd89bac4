// Makes torch believe in one CUDA device, whose memory is the host's. Loading this module does so.
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/csrc/utils/pybind.h>

#include <new>

namespace {

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;

const Device kCard(c10::kCUDA, 0);

struct CardAllocator : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    c10::DataPtr memory = c10::GetCPUAllocator()->allocate(bytes);
    memory.unsafe_set_device(kCard);
    return memory;
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
} card_allocator;

// Work is done as it is issued, so there is one stream and every event has passed.
struct Guard : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return c10::kCUDA; }
  DeviceIndex deviceCount() const noexcept override { return 1; }
  Device getDevice() const override { return kCard; }
  void setDevice(Device device) const override {
    TORCH_CHECK(device.index() <= 0, "CUDA error: invalid device ordinal");
  }
  void uncheckedSetDevice(Device) const noexcept override {}
  Device exchangeDevice(Device device) const override {
    setDevice(device);
    return kCard;
  }
  Stream getStream(Device) const override { return Stream(Stream::DEFAULT, kCard); }
  Stream getDefaultStream(Device device) const override { return getStream(device); }
  Stream exchangeStream(Stream stream) const override { return stream; }
  void record(void**, const Stream&, DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
};

struct Hooks : at::CUDAHooksInterface {
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasCUDA() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  DeviceIndex deviceCount() const override { return 1; }
  c10::Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
};

// A tensor on `device` over the same memory, which it keeps alive.
at::Tensor relabel(const at::Tensor& tensor, Device device) {
  const auto release = [](void* owner) { delete static_cast<c10::Storage*>(owner); };
  auto* owner = new c10::Storage(tensor.storage());
  c10::Storage storage(c10::Storage::use_byte_size_t(), owner->nbytes(),
                       c10::DataPtr(owner->mutable_data(), owner, release, device),
                       c10::GetAllocator(device.type()), /*resizable=*/true);
  const c10::DispatchKeySet keys(device.is_cpu() ? c10::DispatchKey::CPU : c10::DispatchKey::CUDA);
  auto result = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, tensor.dtype());
  result.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(),
                                                      tensor.storage_offset());
  return result;
}

}  // namespace

PYBIND11_MODULE(_stand_in_runtime, module) {
  c10::SetAllocator(c10::kCUDA, &card_allocator, /*priority=*/255);
  const c10::impl::DeviceGuardImplRegistrar guard(c10::kCUDA, new Guard);

  // torch makes its hooks once and has no way to exchange them, and those of a CUDA build call the
  // driver. They hold no data, so ours can be built in their place.
  static_assert(sizeof(Hooks) == sizeof(at::CUDAHooksInterface));
  new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) Hooks;

  module.def("on_host", [](const at::Tensor& tensor) { return relabel(tensor, c10::kCPU); });
  module.def("on_card", [](const at::Tensor& tensor) { return relabel(tensor, kCard); });
}
