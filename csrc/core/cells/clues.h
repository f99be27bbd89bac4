// What surface-net is told of each cell, and how its decisions add up to a rule. As clues.py and
// unet.py in models/networks/surface. All of it is a few hundred operations for each cell.
#pragma once

#include "core/cells/lattice.h"
#include "core/cells/rules.h"

namespace pointops {

constexpr int kClues = 24, kGuide = 8, kDecisions = 6, kSlopes = 9;

// A cell's sums, and later its means.
struct Described {
  Xyz<float> xyz, look, normal;
  float coverage;
};

struct Decided {
  Xyz<float> albedo, light;
};

// The blend of some rows that are all floats.
template <class Row>
POINTOPS_DEVICE Row blend_of(const Blends& blends, int64_t cell, const Row* rows) {
  constexpr int kWidth = sizeof(Row) / sizeof(float);
  struct Floats {
    float at[kWidth];
  } total{};
  for (int64_t i = cell * blends.count; i < (cell + 1) * blends.count; ++i) {
    const float* row = reinterpret_cast<const float*>(rows + blends.cells[i]);
    POINTOPS_UNROLL
    for (int c = 0; c < kWidth; ++c) total.at[c] += blends.shares[i] * row[c];
  }
  return bit_cast<Row>(total);
}

POINTOPS_DEVICE Described sums_of(const float* means) {
  const float coverage = means[kMeans - 1];
  return {load_xyz(means) * coverage, look_of(load_xyz(means + 3)) * coverage,
          load_xyz(means + 6) * coverage, coverage};
}

// Turns a cell's sums into means, and returns the detail of its look.
POINTOPS_DEVICE Xyz<float> describe(Described& cell, const Described& above, float size,
                                    bool is_frame, float* clues) {
  const float missing = positive_part(0.01f - cell.coverage),
              per_weight = 1 / (cell.coverage + missing);
  const Described own{(cell.xyz + above.xyz * missing) * per_weight,
                      (cell.look + above.look * missing) * per_weight,
                      (cell.normal + above.normal * missing) * per_weight, cell.coverage};
  const Xyz<float> step = own.xyz - above.xyz, detail = own.look - above.look,
                   tilt = own.normal - above.normal;
  const float grey = 3 * detail.x, in_view = is_frame;
  constexpr int kSigned = 12;
  float softened[16] = {detail.x,        detail.y,        detail.z,
                        tilt.x,          tilt.y,          tilt.z,
                        grey * tilt.x,   grey * tilt.y,   grey * tilt.z,
                        grey * detail.y, grey * detail.z, dot(own.normal, step) / size,
                        step.z / size};
  for (float& value : softened) value = 6 * value / sqrt(1 + abs(6 * value));
  store_xyz(own.look * 0.7f, clues), store_xyz(own.normal, clues + 3);
  for (int i = 0; i < kSigned; ++i) clues[6 + i] = softened[i];
  store_xyz(own.xyz * in_view, clues + 18);
  clues[21] = softened[kSigned] * in_view, clues[22] = own.coverage, clues[23] = 1 - own.coverage;
  cell = own;
  return detail;
}

POINTOPS_DEVICE void write_guide(const Described& cell, const Xyz<float>& detail,
                                 const Decided& so_far, float* guide) {
  const float cosine = dot(cell.normal, so_far.light);
  store_xyz(so_far.albedo, guide), store_xyz(cell.look - detail - so_far.albedo, guide + 3);
  guide[6] = cosine, guide[7] = log_of(1.5f * positive_part(cosine) + 0.1f);
}

constexpr float kMostKept = 1.2f;

POINTOPS_DEVICE Xyz<float> decided_change(const float* decisions, const Xyz<float>& detail) {
  const Xyz<float> kept =
      each(load_xyz(decisions), [](float v) { return kMostKept * sigmoid(2 * v); });
  return Xyz<float>{kept.x * detail.x, kept.y * detail.y, kept.z * detail.z} +
         load_xyz(decisions + 3);
}

POINTOPS_DEVICE void write_fields(const Decided& decided, const Xyz<float>& look,
                                  const float* logits, float* fields) {
  float shares[16] = {};
  for (int i = 0; i < kSlopes; ++i) shares[i] = logits[i];
  for (float& share : shares) share = sigmoid(2 * share);
  for (int i = 0; i < kSlopes; ++i)
    fields[3 + i] = i % 4 == 0 ? kMostKept * shares[i] : shares[i] - 0.5f;
  const Xyz<float> through =
      load_xyz(fields + 3) * look.x + load_xyz(fields + 6) * look.y + load_xyz(fields + 9) * look.z;
  store_xyz(decided.albedo - through, fields), store_xyz(decided.light, fields + kRule);
}

}  // namespace pointops
