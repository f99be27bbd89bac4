// Which element of a matrix each lane holds, from the PTX manual's "Matrix Fragments for
// mma.m16n8k16 with floating point type", "Matrix Fragments for mma.m16n8k8" and "ldmatrix".
// check_fragments.cpp compares these with CuTe's tables.
#pragma once

namespace pointops::emulator {

struct Place {
  int row, column;
};

// A is 16 x K and B is K x 8. `i` counts a lane's elements through its registers, low halves first.
// 16-bit operands have K = 16, and TF32 has K = 8.
template <int K>
constexpr Place place_in_a(int lane, int i) {
  const int group = lane >> 2, thread = lane % 4;
  if (K == 8) return {i == 0 || i == 2 ? group : group + 8, i < 2 ? thread : thread + 4};
  return {i < 2 || (i >= 4 && i < 6) ? group : group + 8, thread * 2 + (i & 1) + (i < 4 ? 0 : 8)};
}

template <int K>
constexpr Place place_in_b(int lane, int i) {
  const int group = lane >> 2, thread = lane % 4;
  if (K == 8) return {i == 0 ? thread : thread + 4, group};
  return {thread * 2 + (i & 1) + (i < 2 ? 0 : 8), group};
}

constexpr Place place_in_c(int lane, int i) {
  return {i < 2 ? lane >> 2 : (lane >> 2) + 8, lane % 4 * 2 + (i & 1)};
}

// ldmatrix.x4: a lane's register i is word `column` of the row whose address lane `row` gave.
constexpr Place place_in_loaded_rows(int lane, int i) { return {8 * i + lane / 4, lane % 4}; }

}  // namespace pointops::emulator
