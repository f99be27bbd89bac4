// How cells inform each other, other than through their taps. As models/networks/surface/blocks.py.
// Features are (cells, width) rows.
#pragma once

#include "core/cells/lattice.h"
#include "core/functions.h"

namespace pointops {
namespace {

constexpr int kHeadWidth = 32, kSwatches = 32;
constexpr int kMostKeys = 4096;
constexpr int kPaletteParts = 32;  // partial sums, which are added up in a fixed order

void blend_rows(const Context& context, Rows rows, Blends blends, const float* source, int width,
                bool adds, float* target) {
  grid::for_spans(
      context, rows.capacity, width,
      [=] POINTOPS_LAMBDA(const Span& span) {
        Lanes total = adds ? span.load(target + span.index) : Lanes(0.f);
        for (int64_t i = span.y * blends.count; i < (span.y + 1) * blends.count; ++i) {
          total = total +
                  blends.shares[i] * span.load(source + int64_t(blends.cells[i]) * width + span.x);
        }
        span.store(total, target + span.index);
      },
      rows.count);
}

// The sum of term(i) for i < count, in eight chains that can be the lanes of a vector.
template <class Term>
POINTOPS_INLINE float sum_over(int count, Term term) {
  float sums[8] = {};
  int i = 0;
  for (; i + 8 <= count; i += 8) {
    for (int chain = 0; chain < 8; ++chain) sums[chain] += term(i + chain);
  }
  for (; i < count; ++i) sums[0] += term(i);
  return ((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7]));
}

// A layer norm, whose weight and bias are part of the next layer.
void standardize(const Context& context, Rows rows, const float* source, int width, float* target) {
  grid::for_rows(context, rows.capacity, rows.count, [=] POINTOPS_LAMBDA(int64_t cell) {
    const float* __restrict row = source + cell * width;
    float* __restrict result = target + cell * width;
    const float mean = sum_over(width, [=](int i) { return row[i]; }) / width;
    const float variance = sum_over(width, [=](int i) { return squared(row[i] - mean); }) / width;
    const float scale = 1 / sqrt(variance + 1e-5f);
    for (int i = 0; i < width; ++i) result[i] = (row[i] - mean) * scale;
  });
}

// `projected` has each cell's queries, keys and values. Each lane has a query, and meets every key.
void attend(const Context& context, Rows rows, const float* projected, int heads, float* mixed) {
  constexpr int kBatch = 32;  // queries in a row of the launch
  const int width = heads * kHeadWidth;
  grid::for_spans(
      context, ceil_div(rows.capacity, kBatch) * heads, kBatch,
      [=] POINTOPS_LAMBDA(const Span& slot) {
        const int32_t count = *rows.count, first = int32_t(slot.y / heads * kBatch + slot.x);
        if (first >= count) return;
        const Span span{0, 0, 0, smaller(slot.count, count - first)};
        const int64_t head = slot.y % heads * kHeadWidth, row = 3 * width;
        Lanes query[kHeadWidth], sums[kHeadWidth], highest(-INFINITY), total(0.f);
        POINTOPS_UNROLL
        for (int c = 0; c < kHeadWidth; ++c) {
          query[c] = 0.17677670f * span.collect([&](int lane) {
            return projected[(first + lane) * row + head + c];
          });
          sums[c] = Lanes(0.f);
        }
        for (int32_t other = 0; other < count; other += count / kMostKeys + 1) {
          const float *key = projected + other * row + width + head, *value = key + width;
          Lanes parts[4] = {Lanes(0.f), Lanes(0.f), Lanes(0.f), Lanes(0.f)};
          POINTOPS_UNROLL
          for (int c = 0; c < kHeadWidth; ++c)
            parts[c % 4] = multiply_add(query[c], Lanes(key[c]), parts[c % 4]);
          const Lanes score = (parts[0] + parts[1]) + (parts[2] + parts[3]);
          if (any(score > highest + 20.f)) {  // weights stay below e^20, so this is rare
            const Lanes raised = larger(score, highest), kept = exp_of(highest - raised);
            highest = raised, total = total * kept;
            POINTOPS_UNROLL
            for (int c = 0; c < kHeadWidth; ++c) sums[c] = sums[c] * kept;
          }
          const Lanes weight = exp_of(larger(Lanes(-50.f), score - highest));  // never subnormal
          total = total + weight;
          POINTOPS_UNROLL
          for (int c = 0; c < kHeadWidth; ++c)
            sums[c] = multiply_add(weight, Lanes(value[c]), sums[c]);
        }
        POINTOPS_UNROLL
        for (int c = 0; c < kHeadWidth; ++c) {
          span.scatter(sums[c] / total, [&](int lane, float v) {
            mixed[int64_t(first + lane) * width + head + c] = v;
          });
        }
      },
      nullptr, rows.capacity);
}

constexpr int kPaletteRow = kSwatches + kHeadWidth, kSwatchRow = 2 * kHeadWidth;
constexpr int kPaletteScratch = (kPaletteParts + 1) * kSwatches * kSwatchRow;

// `projected` has each cell's scores, which become shares, and its values.
void compare_with_palette(const Context& context, Rows rows, float* projected, float* scratch,
                          float* mixed) {
  grid::for_rows(context, rows.capacity, rows.count, [=] POINTOPS_LAMBDA(int64_t cell) {
    float* shares = projected + cell * kPaletteRow;
    float highest = shares[0];
    for (int i = 1; i < kSwatches; ++i) highest = larger(highest, shares[i]);
    for (int i = 0; i < kSwatches; ++i)
      shares[i] = exp_of(larger(-50.f, 2 * (shares[i] - highest)));
    const float per_total = 1 / sum_over(kSwatches, [=](int i) { return shares[i]; });
    for (int i = 0; i < kSwatches; ++i) shares[i] *= per_total;
  });
  // A swatch's row has the sums of the values, and then of the shares.
  float *means = scratch, *partial = scratch + kSwatches * kSwatchRow;
  grid::for_spans(
      context, kPaletteParts * kSwatches, kHeadWidth, [=] POINTOPS_LAMBDA(const Span& span) {
        const int64_t part = span.y / kSwatches, swatch = span.y % kSwatches, count = *rows.count;
        Lanes sum(0.f);
        float weight = 0;
        for (int64_t cell = count * part / kPaletteParts; cell < count * (part + 1) / kPaletteParts;
             ++cell) {
          const float* row = projected + cell * kPaletteRow;
          sum = multiply_add(Lanes(row[swatch]), span.load(row + kSwatches + span.x), sum),
          weight += row[swatch];
        }
        span.store(sum, partial + span.y * kSwatchRow + span.x);
        span.store(Lanes(weight), partial + span.y * kSwatchRow + kHeadWidth + span.x);
      });
  grid::for_spans(context, kSwatches, kHeadWidth, [=] POINTOPS_LAMBDA(const Span& span) {
    Lanes sum(0.f), weight(1.f);
    for (int part = 0; part < kPaletteParts; ++part) {
      const float* row = partial + (part * kSwatches + span.y) * kSwatchRow + span.x;
      sum = sum + span.load(row), weight = weight + span.load(row + kHeadWidth);
    }
    span.store(sum / weight, means + span.index);
  });
  grid::for_spans(
      context, rows.capacity, kHeadWidth,
      [=] POINTOPS_LAMBDA(const Span& span) {
        const float* row = projected + span.y * kPaletteRow;
        Lanes sum = -span.load(row + kSwatches + span.x);
        for (int i = 0; i < kSwatches; ++i)
          sum = multiply_add(Lanes(row[i]), span.load(means + i * kHeadWidth + span.x), sum);
        span.store(sum, mixed + span.index);
      },
      rows.count);
}

}  // namespace
}  // namespace pointops
