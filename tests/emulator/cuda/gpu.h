// The CPU twin of csrc/cuda/gpu.h. $POINTOPS_EMULATED_SM chooses the card: 75, 86 or 90.
#pragma once

#include <immintrin.h>

#include <cstdlib>
#include <string>
#include <utility>

#include "block.h"
#include "fragments.h"
#include "kernel.h"

#define POINTOPS_DEVICE inline
#define POINTOPS_LAMBDA

namespace pointops::gpu {

inline int thread_index() { return emulator::current().index; }
inline int64_t block_index() { return emulator::current().block; }
inline int64_t block_count() { return emulator::current().blocks; }
inline char* shared_memory() { return emulator::current().shared; }
inline int count_bits(uint32_t bits) { return __builtin_popcount(bits); }

struct Limits {
  int multiprocessors, shared_bytes;
  bool tensor_cores;
};

// So few multiprocessors make small inputs use the largest tiles, and persistent grids loop.
inline Limits limits(const Context&) {
  const char* name = std::getenv("POINTOPS_EMULATED_SM");
  const int sm = name ? std::stoi(name) : 90;
  return {2, 1024 * (sm == 75 ? 64 : sm == 86 ? 99 : 227), sm >= 80};
}

inline bool has_tensor_cores;  // during a launch

inline void require_tensor_cores() {
  if (!has_tensor_cores) emulator::fail("emulator: this instruction needs sm_80");
}

// Calls Exchange with an array of every lane's Slot.
template <class Slot, void (*Exchange)(Slot* const*)>
void with_all_lanes(Slot& slot) {
  emulator::warp_function(
      [](void* const* slots) { Exchange(reinterpret_cast<Slot* const*>(slots)); }, &slot);
}

inline void block_barrier() { emulator::block_barrier(); }
inline void warp_barrier() {
  emulator::warp_function([](void* const*) {}, nullptr);
}

inline void exchange_votes(uint32_t* const* lanes) {
  uint32_t votes = 0;
  for (int lane = 0; lane < 32; ++lane) votes |= *lanes[lane] << lane;
  for (int lane = 0; lane < 32; ++lane) *lanes[lane] = votes;
}

inline uint32_t ballot(bool vote) {
  uint32_t slot = vote;
  with_all_lanes<uint32_t, exchange_votes>(slot);
  return slot;
}

template <class T>
struct Shuffle {
  T given, taken;
  int lane_mask;

  static void exchange(Shuffle* const* lanes) {
    for (int lane = 0; lane < 32; ++lane)
      lanes[lane]->taken = lanes[lane ^ lanes[lane]->lane_mask]->given;
  }
};

template <class T>
T shuffle_xor(T value, int lane_mask) {
  Shuffle<T> slot{value, value, lane_mask};
  with_all_lanes<Shuffle<T>, Shuffle<T>::exchange>(slot);
  return slot.taken;
}

// Only one fiber runs at a time, so these are atomic as they stand.
template <class T>
T atomic_add(T* address, T value) {
  return std::exchange(*address, *address + value);
}

template <class T>
void atomic_min(T* address, T value) {
  *address = smaller(*address, value);
}

template <class T>
void atomic_max(T* address, T value) {
  *address = larger(*address, value);
}

template <class T>
T compare_and_swap(T* address, T expected, T value) {
  const T before = *address;
  if (before == expected) *address = value;
  return before;
}

template <class T>
T load_fresh(const T* address) {
  return *address;
}

inline float float16_to_float(uint16_t bits) { return _cvtsh_ss(bits); }

inline uint16_t float_to_float16(float value) {
  return _cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT);
}

template <Precision P>
uint32_t pack_pair(float low, float high) {
  require_tensor_cores();
  const auto round = [](float value) -> uint32_t {
    if (P == kFloat16) return float_to_float16(value);
    const uint32_t bits = bit_cast<uint32_t>(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return round(low) | round(high) << 16;
}

inline uint32_t round_to_tf32(float value) {
  require_tensor_cores();
  return (bit_cast<uint32_t>(value) + 0x1000) & ~0x1fffu;
}

struct MatrixLoad {
  const uint32_t* row;
  uint32_t* words;

  static void exchange(MatrixLoad* const* lanes) {
    for (int lane = 0; lane < 32; ++lane) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        const emulator::Place source = emulator::place_in_loaded_rows(lane, i);
        lanes[lane]->words[i] = lanes[source.row]->row[source.column];
      }
    }
  }
};

inline void load_matrices(uint32_t (&words)[4], const void* row) {
  require_tensor_cores();
  const ptrdiff_t offset = static_cast<const char*>(row) - shared_memory();
  if (offset < 0 || offset + 16 > emulator::current().shared_bytes || offset % 16) {
    emulator::fail("emulator: ldmatrix needs 16-byte aligned rows of shared memory");
  }
  MatrixLoad slot{static_cast<const uint32_t*>(row), words};
  with_all_lanes<MatrixLoad, MatrixLoad::exchange>(slot);
}

template <Precision P>
struct Mma {
  static constexpr int K = P == kTf32 ? 8 : 16;
  const uint32_t* a;
  uint32_t b[2];
  float* c;

  // The elements of four registers.
  static __m256 elements(__m128i words) {
    if (P == kFloat16) return _mm256_cvtph_ps(words);
    if (P == kBFloat16) return __m256(_mm256_slli_epi32(_mm256_cvtepu16_epi32(words), 16));
    return _mm256_zextps128_ps256(__m128(words & _mm_set1_epi32(~0x1fff)));
  }

  // This is much of the run time, so it is not instrumented, and unrolled until places are
  // constants.
  __attribute__((no_sanitize("address", "undefined"))) static void exchange(Mma* const* lanes) {
    float a[16][K];
    __m256 b[K], product[16] = {};
#pragma GCC unroll 32
    for (int lane = 0; lane < 32; ++lane) {
      const __m256 of_a = elements(_mm_loadu_si128((const __m128i*)lanes[lane]->a));
      const __m256 of_b = elements(_mm_loadu_si64(lanes[lane]->b));
#pragma GCC unroll 8
      for (int i = 0; i < K / 2; ++i) {
        const emulator::Place at = emulator::place_in_a<K>(lane, i);
        a[at.row][at.column] = of_a[i];
      }
#pragma GCC unroll 4
      for (int i = 0; i < K / 4; ++i) {
        const emulator::Place at = emulator::place_in_b<K>(lane, i);
        b[at.row][at.column] = of_b[i];
      }
    }
    for (int k = 0; k < K; ++k) {
#pragma GCC unroll 16
      for (int row = 0; row < 16; ++row)
        product[row] = _mm256_fmadd_ps(_mm256_set1_ps(a[row][k]), b[k], product[row]);
    }
#pragma GCC unroll 32
    for (int lane = 0; lane < 32; ++lane) {
      __m128 sums;
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        const emulator::Place at = emulator::place_in_c(lane, i);
        sums[i] = product[at.row][at.column];
      }
      _mm_storeu_ps(lanes[lane]->c, _mm_loadu_ps(lanes[lane]->c) + sums);
    }
  }
};

template <Precision P>
void mma(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  Mma<P> slot{a, {b0, b1}, c};
  with_all_lanes<Mma<P>, Mma<P>::exchange>(slot);
}

template <class Kernel>
void launch(const Context& context, const Kernel& kernel, int64_t blocks, int shared_bytes = 0) {
  static_assert(sizeof(Kernel) <= 4096 && std::is_trivially_copyable_v<Kernel>);
  if (blocks < 0 || blocks > INT32_MAX || shared_bytes > limits(context).shared_bytes) {
    throw std::runtime_error("emulator: the launch exceeds the card's limits");
  }
  has_tensor_cores = limits(context).tensor_cores;
  emulator::run_grid(blocks, Kernel::kThreads, shared_bytes, [&] { kernel(); });
}

inline void fill_bytes(const Context&, void* data, int byte, int64_t bytes) {
  if (bytes > 0) memset(data, byte, bytes);
}

}  // namespace pointops::gpu
