// Every CUDA intrinsic and runtime call that the kernels use. tests/emulator/cuda/gpu.h is this
// file's twin, which runs the same kernels on the CPU.
//
// A kernel is a struct that holds its arguments, with `operator()`, kThreads per block, and
// kBlocksPerSm that its registers must allow. Warp functions need all 32 lanes.
#pragma once

#include <cuda_runtime.h>

#include <string>

#include "kernel.h"

#define POINTOPS_DEVICE __device__ __forceinline__
#define POINTOPS_LAMBDA __device__

namespace pointops::gpu {

POINTOPS_DEVICE int thread_index() { return threadIdx.x; }
POINTOPS_DEVICE int64_t block_index() { return blockIdx.x; }
POINTOPS_DEVICE int64_t block_count() { return gridDim.x; }

POINTOPS_DEVICE char* shared_memory() {
  extern __shared__ __align__(128) char memory[];
  return memory;
}

POINTOPS_DEVICE void block_barrier() { __syncthreads(); }
POINTOPS_DEVICE void warp_barrier() { __syncwarp(); }
POINTOPS_DEVICE uint32_t ballot(bool vote) { return __ballot_sync(0xffffffff, vote); }
POINTOPS_DEVICE int count_bits(uint32_t bits) { return __popc(bits); }

template <class T>
POINTOPS_DEVICE T shuffle_xor(T value, int lane_mask) {
  return __shfl_xor_sync(0xffffffff, value, lane_mask);
}

// Returns what was there before.
template <class T>
POINTOPS_DEVICE T atomic_add(T* address, T value) {
  return atomicAdd(address, value);
}

template <class T>
POINTOPS_DEVICE void atomic_min(T* address, T value) {
  atomicMin(address, value);
}

template <class T>
POINTOPS_DEVICE void atomic_max(T* address, T value) {
  atomicMax(address, value);
}

// Returns what was there before.
template <class T>
POINTOPS_DEVICE T compare_and_swap(T* address, T expected, T value) {
  return atomicCAS(address, expected, value);
}

// Reads, past the L1 cache, a value that other blocks may be changing atomically.
template <class T>
POINTOPS_DEVICE T load_fresh(const T* address) {
  return __ldcg(address);
}

// Tensor cores, from sm_80. Older targets get kernels that the host never launches.
#if __CUDA_ARCH__ >= 800
#define POINTOPS_SM80(...) __VA_ARGS__
#else
#define POINTOPS_SM80(...) __trap()
#endif

// Two values rounded to a 16-bit operand type, the first in the low half.
template <Precision P>
POINTOPS_DEVICE uint32_t pack_pair(float low, float high) {
  uint32_t pair = 0;
  if constexpr (P == kFloat16) {
    POINTOPS_SM80(asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low)));
  } else {
    POINTOPS_SM80(asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low)));
  }
  return pair;
}

POINTOPS_DEVICE float float16_to_float(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

POINTOPS_DEVICE uint16_t float_to_float16(float value) {
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

POINTOPS_DEVICE uint32_t round_to_tf32(float value) {
  uint32_t bits = 0;
  POINTOPS_SM80(asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value)));
  return bits;
}

// ldmatrix.x4: lane i names a 16-byte row of shared memory, row i % 8 of matrix i / 8. Lane
// 4 g + t receives word t of row g of each matrix.
POINTOPS_DEVICE void load_matrices(uint32_t (&words)[4], const void* row) {
  POINTOPS_SM80(asm volatile(
      "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(words[0]),
      "=r"(words[1]), "=r"(words[2]),
      "=r"(words[3]) : "r"(uint32_t(__cvta_generic_to_shared(row))) : "memory"));
}

#define POINTOPS_MMA(shape_and_types)                                                           \
  POINTOPS_SM80(asm volatile(                                                                   \
      "mma.sync.aligned." shape_and_types                                                       \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : "+f"(c[0]),          \
      "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), \
      "r"(b1)))

// c (16 x 8) += a (16 rows of 32 bytes) times b (8 columns of 32 bytes).
template <Precision P>
POINTOPS_DEVICE void mma(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  if constexpr (P == kTf32) POINTOPS_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  if constexpr (P == kFloat16) POINTOPS_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  if constexpr (P == kBFloat16) POINTOPS_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
}

template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, Kernel::kBlocksPerSm)
    run(const __grid_constant__ Kernel kernel) {
  kernel();
}

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // so that a later launch is not blamed
  throw std::runtime_error(std::string("pointops: CUDA error: ") + cudaGetErrorString(status));
}

// This module has a CUDA runtime of its own, which must be told torch's device.
inline cudaStream_t enter(const Context& context) {
  check(cudaSetDevice(context.device));
  return reinterpret_cast<cudaStream_t>(context.stream);
}

struct Limits {
  int multiprocessors;
  int shared_bytes;  // of one block
  bool tensor_cores;
};

struct Probe {
  static constexpr int kThreads = 32, kBlocksPerSm = 1;
  POINTOPS_DEVICE void operator()() const {}
};

inline Limits limits(const Context& context) {
  enter(context);
  Limits found;
  check(cudaDeviceGetAttribute(&found.multiprocessors, cudaDevAttrMultiProcessorCount,
                               context.device));
  check(cudaDeviceGetAttribute(&found.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                               context.device));
  cudaFuncAttributes code;  // a new card may be running code that was compiled for sm_75
  check(cudaFuncGetAttributes(&code, run<Probe>));
  found.tensor_cores = code.ptxVersion >= 80;
  return found;
}

template <class Kernel>
void launch(const Context& context, const Kernel& kernel, int64_t blocks, int shared_bytes = 0) {
  static_assert(sizeof(Kernel) <= 4096);
  if (blocks == 0) return;
  if (blocks > INT32_MAX) throw std::invalid_argument("pointops: too much input for one CUDA call");
  const cudaStream_t stream = enter(context);
  if (shared_bytes > 48 * 1024) {  // always to the limit, so that host threads cannot lower it
    check(cudaFuncSetAttribute(run<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               limits(context).shared_bytes));
  }
  run<<<unsigned(blocks), Kernel::kThreads, shared_bytes, stream>>>(kernel);
  check(cudaGetLastError());
}

inline void fill_bytes(const Context& context, void* data, int byte, int64_t bytes) {
  if (bytes > 0) check(cudaMemsetAsync(data, byte, bytes, enter(context)));
}

}  // namespace pointops::gpu
