// From the cells' rules to each pixel's albedo, shading and light, on the scales that
// models/pipeline/finishing.py gives them.
//
// Each row of cells is first stretched to the frame's width, so a pixel blends two plain loads.
#pragma once

#include "core/cells/rules.h"
#include "core/frame/cells.h"

namespace pointops {
namespace {

constexpr float kAlbedoLevel = 0.4f, kAlbedoLimit = 10 * kAlbedoLevel;
constexpr float kBlack = 1e20f;  // the factors of a frame that is black or holds NaN

// The two cells that a pixel lies between, along one side of the box.
struct Between {
  int32_t first, second;
  float share;  // of the second

  POINTOPS_DEVICE Between(int32_t pixel, int32_t pixels, int32_t cells) {
    const float place = clamped((pixel + 0.5f) * (float(cells) / pixels) - 0.5f, 0, cells - 1.f);
    first = int32_t(place), second = smaller(first + 1, cells - 1), share = place - first;
  }
};

template <class V>
POINTOPS_INLINE V blended(V first, V second, V share) {
  return first + (second - first) * share;
}

POINTOPS_DEVICE void find_scales(const Team& team, const Frame& frame, const float* strips,
                                 float* kept) {
  Findings& found = *frame.found;
  const Values albedo = frame.values(team, 0), shading = frame.values(team, 1);
  team.for_spans(kSamples, [&](const Span& span) {
    const Frame::Sampled sampled = frame.sampled(span, Frame::kLit);
    int64_t upper[Span::kLanes], lower[Span::kLanes];
    const Lanes share = span.collect([&](int lane) {
      const int32_t y = sampled.pixels[lane] / int32_t(frame.width),
                    x = sampled.pixels[lane] % int32_t(frame.width);
      const Between rows(y - found.top, found.height, found.cell_rows);
      upper[lane] = rows.first * kFields * frame.width + x,
      lower[lane] = rows.second * kFields * frame.width + x;
      return rows.share;
    });
    const auto field = [&](int i) {
      const float* values = strips + i * frame.width;
      return blended(span.collect([&](int lane) { return values[upper[lane]]; }),
                     span.collect([&](int lane) { return values[lower[lane]]; }), share);
    };
    const Split<Lanes> split(field, frame.exposed(sampled.color()));
    span.store(total_of(split.albedo) * (1.f / 3), albedo.data + span.x);
    span.store(total_of(split.shading) * (1.f / 3), shading.data + span.x);
  });
  const float earlier = kept ? *kept : 0, own = kAlbedoLevel / albedo.brightness();
  const float scale = earlier > 0 ? earlier : own;
  const float even =
      found.has_backdrop() ? larger(shading.brightness() / (scale * found.gain), 1e-30f) : 1;
  if (team.index > 0) return;
  found.albedo_scale = scale, found.even_shading = even;
  if (kept && found.gain < kBlack && scale < kBlack) *kept = scale;
}

}  // namespace

// fields (cells, kFields); `strips` as for gather_cells; the layers are (H, W, 3).
// `albedo_scale` is None, or one float that is used if it is positive and set if not.
void read_rules(const Context& context, const Tensor& cell_fields, const std::vector<Tensor>& parts,
                const Tensor& scratch, const Tensor& albedo_scale, const Tensor& albedo_rows,
                const Tensor& shading_rows, const Tensor& light_rows) {
  const Frame frame(parts);
  const float* fields = cell_fields.as<float>();
  float* kept = albedo_scale.as<float>();
  float *strips = scratch.as<float>(), *albedos = albedo_rows.as<float>();
  float *shadings = shading_rows.as<float>(), *lights = light_rows.as<float>();
  grid::for_spans(
      context, scratch.size(0), frame.width,
      [=] POINTOPS_LAMBDA(const Span& span) {
        const Findings& found = *frame.found;
        const float* row = fields + span.y * found.cell_columns * kFields;
        float* strip = strips + span.y * kFields * frame.width + span.x;
        for (int lane = 0; lane < span.count; ++lane) {
          const Between cells(int32_t(span.x) + lane - found.left, found.width, found.cell_columns);
          const float *first = row + cells.first * kFields, *second = row + cells.second * kFields;
          POINTOPS_UNROLL
          for (int i = 0; i < kFields; ++i)
            strip[i * frame.width + lane] = blended(first[i], second[i], cells.share);
        }
      },
      &frame.found->cell_rows);
  grid::as_team(context,
                [=] POINTOPS_LAMBDA(const Team& team) { find_scales(team, frame, strips, kept); });

  grid::for_spans(context, frame.height, frame.width, [=] POINTOPS_LAMBDA(const Span& span) {
    const Findings& found = *frame.found;
    const Between rows(int32_t(span.y) - found.top, found.height, found.cell_rows);
    const float* upper = strips + rows.first * kFields * frame.width + span.x;
    const float* lower = strips + rows.second * kFields * frame.width + span.x;
    const auto field = [&](int i) {
      return blended(span.load(upper + i * frame.width), span.load(lower + i * frame.width),
                     Lanes(rows.share));
    };
    const Xyz<Lanes> given = each(frame.load_planes(span, frame.color + span.index),
                                  [](Lanes v) { return positive_part(v); });
    const Xyz<Lanes> seen = frame.exposed(given);
    Split<Lanes> split(field, seen);
    Xyz<Lanes> light = unit(Xyz<Lanes>{field(kRule), field(kRule + 1), field(kRule + 2)});

    const Flags is_shown = frame.shown.at(span);
    const Flags on_backdrop = (span.load(frame.depth + span.index) > 0.f) & !is_shown;
    const float per_scale = 1 / found.albedo_scale, per_even = 1 / found.even_shading;
    const auto finish = [&](Lanes value, Lanes exposed, Lanes& albedo, Lanes& shading) {
      const Lanes unexposed = select(exposed > 0.f, value / exposed, Lanes(1 / found.gain));
      albedo = select(is_shown, albedo * found.albedo_scale,
                      select(on_backdrop, value * per_even, Lanes(0.f)));
      shading = select(is_shown, shading * unexposed * per_scale,
                       select(on_backdrop, Lanes(found.even_shading), Lanes(0.f)));
      shading = shading * larger(albedo * (1 / kAlbedoLimit), Lanes(1.f));
      albedo = smaller(Lanes(kAlbedoLimit), albedo);
    };
    finish(given.x, seen.x, split.albedo.x, split.shading.x);
    finish(given.y, seen.y, split.albedo.y, split.shading.y);
    finish(given.z, seen.z, split.albedo.z, split.shading.z);
    light = select_xyz(is_shown, light, Xyz<Lanes>{Lanes(0.f), Lanes(0.f), Lanes(0.f)});
    if (any(on_backdrop))
      light = select_xyz(on_backdrop, normal_of_backdrop(found, frame.rays(span)), light);
    span.store_triples(split.albedo, albedos + 3 * span.index);
    span.store_triples(split.shading, shadings + 3 * span.index);
    span.store_triples(light, lights + 3 * span.index);
  });
}
POINTOPS_BIND(read_rules);

}  // namespace pointops
