// Exits with the number of places where fragments.h disagrees with CuTe.
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>

#include "fragments.h"

using namespace pointops::emulator;

// CuTe maps (lane, element) to a column-major index: (m, k) for A, (n, k) for B and (m, n) for C.
template <class Instruction, int K>
int mma_disagreements() {
  using Traits = cute::MMA_Traits<Instruction>;
  int count = 0;
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < K / 2; ++i) {
      const Place a = place_in_a<K>(lane, i);
      count += typename Traits::ALayout()(lane, i) != a.row + 16 * a.column;
    }
    for (int i = 0; i < K / 4; ++i) {
      const Place b = place_in_b<K>(lane, i);
      count += typename Traits::BLayout()(lane, i) != b.column + 8 * b.row;
    }
    for (int i = 0; i < 4; ++i) {
      const Place c = place_in_c(lane, i);
      count += typename Traits::CLayout()(lane, i) != c.row + 16 * c.column;
    }
  }
  return count;
}

// CuTe maps (lane, bit) of the source and of the destination to the same numbering of bits.
int ldmatrix_disagreements() {
  using Traits = cute::Copy_Traits<cute::SM75_U32x4_LDSM_N>;
  int count = 0;
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const Place source = place_in_loaded_rows(lane, i);
      count +=
          Traits::DstLayout()(lane, 32 * i) != Traits::SrcLayout()(source.row, 32 * source.column);
    }
  }
  return count;
}

int main() {
  const int count = mma_disagreements<cute::SM80_16x8x16_F32F16F16F32_TN, 16>() +
                    mma_disagreements<cute::SM80_16x8x16_F32BF16BF16F32_TN, 16>() +
                    mma_disagreements<cute::SM80_16x8x8_F32TF32TF32F32_TN, 8>() +
                    ldmatrix_disagreements();
  return count < 255 ? count : 255;
}
