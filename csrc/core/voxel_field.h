// Values at the corners of a cloud's voxels, blended at any point within those voxels. As
// models/base/field.py. Include a back end's lanes.h first.
//
// A hash table gives a voxel's row, and the row its eight corners. Its slots are pairs of words: a
// key, which is never 0, and the row. It is at most half full.
#pragma once

#include "core/cells/rules.h"
#include "core/voxel.h"

namespace pointops {
namespace {

constexpr int kKeyBits = 21;  // of each axis; voxels repeat beyond that

POINTOPS_INLINE Word first_slot(Word key, int64_t slots) {
  return (key * 0x9e3779b97f4a7c15 >> 24) & (slots - 1);
}

struct Field {
  const Word* table;
  int64_t slots;
  const int32_t* corners;
  const float* values;
  double size;

  Field(const std::vector<Tensor>& parts, double size)
      : table(static_cast<const Word*>(parts.at(0).data)),
        slots(parts.at(0).size(0)),
        corners(parts.at(1).as<int32_t>()),
        values(parts.at(2).as<float>()),
        size(size) {}

  // Gives each lane's point a row of Width values: zeros, if its voxel is not known.
  // Every step is done for all lanes, so that their misses of the cache overlap.
  template <int Width>
  POINTOPS_DEVICE void blend(const Span& span, const float* xyz,
                             float (&blended)[Span::kLanes][Width]) const {
    float within[3 * Span::kLanes];
    Word places[3 * Span::kLanes], keys[Span::kLanes], found[Span::kLanes];
    for (int i = 0; i < 3 * span.count; ++i) {
      const double place = double(xyz[i]) / size, voxel = cell_coordinate(xyz[i], size);
      within[i] = float(place - voxel);
      places[i] =
          abs(voxel) < 0x1p51 ? bit_cast<Word>(voxel + 0x1.8p52) & ((1 << kKeyBits) - 1) : 0;
    }
    for (int lane = 0; lane < span.count; ++lane) {
      const Word* own = places + 3 * lane;
      keys[lane] = ~(own[0] << 2 * kKeyBits | own[1] << kKeyBits | own[2]);
      found[lane] = first_slot(keys[lane], slots);
      prefetch(table + 2 * found[lane]);
    }
    const int32_t* rows[Span::kLanes];
    for (int lane = 0; lane < span.count; ++lane) {
      Word slot = found[lane];
      while (table[2 * slot] != keys[lane] && table[2 * slot]) slot = (slot + 1) & (slots - 1);
      const bool is_known = table[2 * slot] && is_present(load_xyz(within + 3 * lane));
      rows[lane] = is_known ? corners + 8 * table[2 * slot + 1] : nullptr;
      prefetch(rows[lane]);
    }
    for (int lane = 0; lane < span.count; ++lane) {
      for (int corner = 0; rows[lane] && corner < 8; ++corner)
        prefetch(values + int64_t(rows[lane][corner]) * Width);
    }
    for (int lane = 0; lane < span.count; ++lane) {
      const Xyz<float> at = load_xyz(within + 3 * lane);
      float sums[Width] = {};
      if (rows[lane]) {
        POINTOPS_UNROLL
        for (int corner = 0; corner < 8; ++corner) {
          const float share = (corner & 4 ? at.x : 1 - at.x) * (corner & 2 ? at.y : 1 - at.y) *
                              (corner & 1 ? at.z : 1 - at.z);
          add_scaled(sums, values + int64_t(rows[lane][corner]) * Width, share);
        }
      }
      memcpy(blended[lane], sums, sizeof(sums));
    }
  }
};

}  // namespace

// keys (V) int64; table (slots, 2) int64 zeros, with slots a power of two.
void index_voxels(const Context& context, const Tensor& voxel_keys, const Tensor& table_words) {
  const Word* keys = static_cast<const Word*>(voxel_keys.data);
  Word* table = static_cast<Word*>(table_words.data);
  const int64_t slots = table_words.size(0);
  grid::for_each(context, voxel_keys.size(0), [=] POINTOPS_LAMBDA(int64_t row) {
    for (Word slot = first_slot(keys[row], slots);; slot = (slot + 1) & (slots - 1)) {
      const Word held = grid::compare_and_swap(table + 2 * slot, Word(0), keys[row]);
      if (held == 0 || held == keys[row]) return grid::atomic_max(table + 2 * slot + 1, Word(row));
    }
  });
}
POINTOPS_BIND(index_voxels);

constexpr int kPointsInRow = 1024;  // of a launch

// points and vectors (N, 3); the field's values are (corners, 4).
void read_vectors(const Context& context, const Tensor& points, const std::vector<Tensor>& parts,
                  double size, const Tensor& vectors) {
  const Field field(parts, size);
  const float* xyz = points.as<float>();
  float* result = vectors.as<float>();
  const int64_t count = points.size(0);
  grid::for_spans(context, ceil_div(count, kPointsInRow), kPointsInRow,
                  [=] POINTOPS_LAMBDA(const Span& slot) {
                    const Span span = slot.before(count);
                    float blended[Span::kLanes][4];
                    field.blend(span, xyz + 3 * span.index, blended);
                    for (int lane = 0; lane < span.count; ++lane)
                      store_xyz(load_xyz(blended[lane]), result + 3 * (span.index + lane));
                  });
}
POINTOPS_BIND(read_vectors);

// All are (N, 3), and the field's values are (corners, kFields + 1). Shading is times `level`.
void read_cloud_rules(const Context& context, const Tensor& points, const Tensor& colors,
                      const std::vector<Tensor>& parts, double size, double level,
                      const Tensor& albedo, const Tensor& shading, const Tensor& light) {
  const Field field(parts, size);
  const float *xyz = points.as<float>(), *rgb = colors.as<float>();
  float *albedos = albedo.as<float>(), *shadings = shading.as<float>(), *lights = light.as<float>();
  const int64_t count = points.size(0);
  grid::for_spans(
      context, ceil_div(count, kPointsInRow), kPointsInRow, [=] POINTOPS_LAMBDA(const Span& slot) {
        const Span span = slot.before(count);
        float blended[Span::kLanes][kFields + 1];
        field.blend(span, xyz + 3 * span.index, blended);
        const auto value = [&](int i) {
          return span.collect([&](int lane) { return blended[lane][i]; });
        };
        const Flags has_position =
            total_of(span.load_triples(xyz + 3 * span.index) * Lanes(0.f)) == Lanes(0.f);
        const Split<Lanes> split(value, span.load_triples(rgb + 3 * span.index));
        const Xyz<Lanes> zero{Lanes(0.f), Lanes(0.f), Lanes(0.f)};
        span.store_triples(select_xyz(has_position, split.albedo, zero), albedos + 3 * span.index);
        span.store_triples(select_xyz(has_position, split.shading * Lanes(float(level)), zero),
                           shadings + 3 * span.index);
        span.store_triples(unit(Xyz<Lanes>{value(kRule), value(kRule + 1), value(kRule + 2)}),
                           lights + 3 * span.index);
      });
}
POINTOPS_BIND(read_cloud_rules);

}  // namespace pointops
