// One warp's product of some rows of activations with some units' weights.
//
// Both are stored as operands (float32, TF32 or a 16-bit type) in chunks of 64 bytes of depth,
// which is two mma steps. Activations are row-major in shared memory and reach registers by
// ldmatrix. Weights are read from global memory straight into registers, one chunk ahead, because a
// warp shares them with at most one other; they are packed so that a lane's part of a chunk is one
// 16-byte load.
//
// Lane 4 g + t ends with sums[m][n][2 h + i] for row 16 m + 8 h + g and unit 8 n + 2 t + i. The
// float32 path computes the same entries with plain multiply-adds, so all that follows it is
// shared.
#pragma once

#include "cuda/grid.h"

namespace pointops {

constexpr int kWidthMultiple = 32;  // widths are padded to whole chunks and whole narrow tiles
constexpr int kRowPadding = 16;     // bytes; puts the eight rows of an ldmatrix in different banks

struct alignas(16) Words {
  uint32_t word[4];
};

struct alignas(8) WordPair {
  uint32_t word[2];
};

template <Precision P>
struct Operand {
  static constexpr int kBytes = P == kFloat16 || P == kBFloat16 ? 2 : 4;
  // Packed weights are [chunk][unit][kChunkBytes], which makes each load of a warp contiguous.
  static constexpr int kChunkBytes = P == kFloat32 ? 16 : 64;
  // The largest relative error of rounding to it.
  static constexpr float kRounding = P == kFloat32 ? 0x1p-24f : P == kBFloat16 ? 0x1p-8f : 0x1p-11f;

  // The word that holds value_at(0), and value_at(1) if two fit.
  template <class ValueAt>
  POINTOPS_DEVICE static uint32_t word(ValueAt value_at) {
    if constexpr (P == kFloat32) {
      return bit_cast<uint32_t>(value_at(0));
    } else if constexpr (P == kTf32) {
      const float value = value_at(0);  // rounding a NaN's bits could carry them into a number
      return value == value ? gpu::round_to_tf32(value) : 0x7fc00000;
    } else {
      return gpu::pack_pair<P>(value_at(0), value_at(1));
    }
  }

  // What rounding to an operand loses.
  POINTOPS_DEVICE static float remainder(float value) {
    const uint32_t stored = word([=](int) { return value; });
    return value - decode(stored, 0);
  }

  // `column` is even.
  POINTOPS_DEVICE static void store_pair(char* row, int column, float first, float second) {
    const auto pair = [=](int i) { return i ? second : first; };
    if constexpr (kBytes == 2) {
      *reinterpret_cast<uint32_t*>(row + 2 * column) = word(pair);
    } else {
      *reinterpret_cast<WordPair*>(row +
                                   4 * column) = {{word(pair), word([=](int) { return second; })}};
    }
  }

  POINTOPS_DEVICE static float load(const char* row, int column) {
    return decode(reinterpret_cast<const uint32_t*>(row)[column * kBytes / 4], column % 2);
  }

  POINTOPS_DEVICE static float decode(uint32_t stored, int half) {
    if constexpr (kBytes == 4) return bit_cast<float>(stored);
    const uint32_t bits = stored >> (16 * half);
    return P == kFloat16 ? gpu::float16_to_float(uint16_t(bits)) : bit_cast<float>(bits << 16);
  }

  // Which word of a chunk of weights is packed at this position: lane t wants t, 4 + t, 8 + t, 12 +
  // t.
  POINTOPS_DEVICE static int source_word(int position) {
    return P == kFloat32 ? position : position % 4 * 4 + position / 4;
  }
};

// Which input goes in a column of a layer's operands. A few inputs leave most of a padded row
// unused, so they can be `tripled` for nothing: [x, remainder of x, x] times [W, W, remainder of W]
// is the product with almost no rounding, in the layer where rounding does the most harm.
struct InputColumn {
  int input, copy;
  bool real;

  POINTOPS_DEVICE InputColumn(int column, int inputs, bool tripled) {
    copy = tripled ? (column >= inputs) + (column >= 2 * inputs) : 0;
    input = column - copy * inputs;
    real = input < inputs;
  }
};

// Rows of operands.
struct Activations {
  char* data;
  int stride;  // bytes

  POINTOPS_DEVICE char* row(int index) const { return data + index * stride; }
};

POINTOPS_DEVICE int fragment_row(int m, int half) {
  return 16 * m + 8 * half + gpu::lane_index() / 4;
}
POINTOPS_DEVICE int fragment_unit(int n, int i) { return 8 * n + 2 * (gpu::lane_index() % 4) + i; }

template <Precision P>
struct Weights {
  const char* data;
  int chunks, chunk_stride;

  POINTOPS_DEVICE const Words* at(int chunk, int unit) const {
    return reinterpret_cast<const Words*>(data + int64_t(chunk) * chunk_stride) +
           unit * (Operand<P>::kChunkBytes / int(sizeof(Words)));
  }
};

// unit_at(i) is the unit that takes place i of the result.
template <Precision P, int M, int N, class UnitAt>
POINTOPS_DEVICE void multiply(const Activations in, const Weights<P> weights, UnitAt unit_at,
                              float (&sums)[M][N][4]) {
  const int lane = gpu::lane_index(), chunks = weights.chunks;
  POINTOPS_UNROLL
  for (int i = 0; i < M * N * 4; ++i) sums[i / (N * 4)][i / 4 % N][i % 4] = 0;

  if constexpr (P == kFloat32) {
    for (int quad = 0; quad < chunks; ++quad) {
      Words a[2 * M];
      POINTOPS_UNROLL
      for (int r = 0; r < 2 * M; ++r)
        a[r] = reinterpret_cast<const Words*>(in.row(fragment_row(r / 2, r % 2)))[quad];
      POINTOPS_UNROLL
      for (int u = 0; u < 2 * N; ++u) {
        const Words b = *weights.at(quad, unit_at(fragment_unit(u / 2, u % 2)));
        POINTOPS_UNROLL
        for (int i = 0; i < 4 * 2 * M; ++i) {
          const int k = i / (2 * M), r = i % (2 * M);
          float& sum = sums[r / 2][u / 2][r % 2 * 2 + u % 2];
          sum = std::fma(bit_cast<float>(a[r].word[k]), bit_cast<float>(b.word[k]), sum);
        }
      }
    }
  } else {
    const char* rows = in.row(lane % 16) + lane / 16 * 16;
    const auto fetch = [&](Words(&b)[N], int chunk) {
      POINTOPS_UNROLL
      for (int n = 0; n < N; ++n) {
        b[n] = weights.at(chunk, unit_at(8 * n + lane / 4))[lane % 4];
      }
    };
    const auto consume = [&](const Words(&b)[N], int chunk) {
      POINTOPS_UNROLL
      for (int i = 0; i < 2 * M; ++i) {
        const int step = i / M, m = i % M;
        uint32_t a[4];
        gpu::load_matrices(a,
                           rows + 16 * m * in.stride + chunk * Operand<P>::kChunkBytes + step * 32);
        POINTOPS_UNROLL
        for (int n = 0; n < N; ++n)
          gpu::mma<P>(sums[m][n], a, b[n].word[2 * step], b[n].word[2 * step + 1]);
      }
    };
    Words even[N], odd[N];
    fetch(even, 0);
    for (int chunk = 0; chunk < chunks; chunk += 2) {
      if (chunk + 1 < chunks) fetch(odd, chunk + 1);
      consume(even, chunk);
      if (chunk + 1 == chunks) break;
      if (chunk + 2 < chunks) fetch(even, chunk + 2);
      consume(odd, chunk + 1);
    }
  }
}

}  // namespace pointops
