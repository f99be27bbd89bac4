// The steps between the image filters that turn inverse depth into normals, as in
// models/inputs/surface.py. Every image is (H, W) or (3, H, W).
#pragma once

#include "core/frame/frame.h"

namespace pointops {
namespace {

// The values at an offset from a span, or NaN outside the image.
POINTOPS_DEVICE Lanes shifted(const Frame& frame, const Span& span, const float* plane,
                              int64_t down, int64_t right) {
  const int64_t y = span.y + down, x = span.x + right;
  if (y < 0 || y >= frame.height) return Lanes(NAN);
  const float* row = plane + y * frame.width;
  if (x >= 0 && x + span.count <= frame.width) return span.load(row + x);
  return span.collect([&](int i) { return x + i >= 0 && x + i < frame.width ? row[x + i] : NAN; });
}

// The mean of the changes toward both sides or, across an edge, about the smaller one.
POINTOPS_DEVICE Lanes slope(Lanes before, Lanes value, Lanes after, Lanes gentle) {
  Lanes back = value - before, ahead = after - value;
  back = select(back == back, back, select(ahead == ahead, ahead, Lanes(0.f)));
  ahead = select(ahead == ahead, ahead, back);
  const Lanes of_ahead = squared(back) + gentle, of_back = squared(ahead) + gentle;
  return (ahead * of_ahead + back * of_back) / (of_ahead + of_back);
}

POINTOPS_DEVICE float roughness_of(const Team& team, const Frame& frame, const float* inverse,
                                   int32_t step) {
  const int32_t height = int32_t(frame.height), width = int32_t(frame.width);
  const Values bends{team, frame.values(team, 0).data, 2 * kSamples};
  const float median =
      bends
          .fill([&](const Span& span) {
            const bool is_across = span.x < kSamples;
            const int32_t* pixels = frame.array(Frame::kValid) + span.x % kSamples;
            return abs(span.collect([&](int lane) {
              const int32_t pixel = pixels[lane], place = is_across ? pixel % width : pixel / width;
              if (place < step || place >= (is_across ? width : height) - step) return NAN;
              const int32_t offset = is_across ? step : step * width;
              return inverse[pixel - offset] + inverse[pixel + offset] - 2 * inverse[pixel];
            }));
          })
          .median();
  return median == median ? median : 0;
}

}  // namespace

// Makes filled inverse depth NaN where nothing is shown, and sets the strength of the filters.
void measure_roughness(const Context& context, const Tensor& inverse_depth, int64_t step,
                       const std::vector<Tensor>& parts) {
  const Frame frame(parts);
  float* inverse = inverse_depth.as<float>();
  grid::for_spans(context, frame.height, frame.width, [=] POINTOPS_LAMBDA(const Span& span) {
    const Flags is_shown = frame.shown.at(span);
    if (any(!is_shown))
      span.store(select(is_shown, span.load(inverse + span.index), Lanes(NAN)),
                 inverse + span.index);
  });
  grid::as_team(context, [=] POINTOPS_LAMBDA(const Team& team) {
    const float roughness = roughness_of(team, frame, inverse, int32_t(step));
    if (team.index > 0) return;
    frame.found->roughness = roughness;
    frame.found->tolerance = frame.settings.edge_roughness * roughness;
    frame.found->strength = squared(smaller(roughness / frame.settings.sensor_roughness, 1.f));
  });
}
POINTOPS_BIND(measure_roughness);

// Writes normals from the slopes over `step` pixels, the trust in them, and the guides of the
// blurs.
void find_normals(const Context& context, const Tensor& raw_inverse, const Tensor& smooth_inverse,
                  int64_t step, const std::vector<Tensor>& parts, const Tensor& normal_planes,
                  const Tensor& trust_plane, const Tensor& mask_guide, const Tensor& color_guide) {
  const Frame frame(parts);
  const float *raw = raw_inverse.as<float>(), *smooth = smooth_inverse.as<float>();
  float *normals = normal_planes.as<float>(), *trusts = trust_plane.as<float>();
  float *outsides = mask_guide.as<float>(), *guides = color_guide.as<float>();
  grid::for_spans(context, frame.height, frame.width, [=] POINTOPS_LAMBDA(const Span& span) {
    const Settings& settings = frame.settings;
    const Camera<float> camera = frame.camera();
    const Xyz<Lanes> ray = frame.rays(span);
    const Lanes inverse = span.load(smooth + span.index), per_step = 1.f / (float(step) * inverse);
    const Lanes gentle = squared(inverse * (2 * step / camera.fx));
    const Lanes across = per_step * slope(shifted(frame, span, smooth, 0, -step), inverse,
                                          shifted(frame, span, smooth, 0, step), gentle);
    const Lanes down = per_step * slope(shifted(frame, span, smooth, -step, 0), inverse,
                                        shifted(frame, span, smooth, step, 0), gentle);
    const Lanes x = camera.fx * across, y = camera.fy * down + camera.skew * across;
    const Xyz<Lanes> normal = unit(Xyz<Lanes>{-x, -y, x * ray.x + y * ray.y - 1.f});
    frame.store_planes(span, normal, normals + span.index);

    const Lanes facing = clamped(dot(normal, unit(ray)) * (-1 / settings.grazing_cosine), 0, 1);
    const float per_noise = 1 / (settings.noisy_roughness * frame.found->roughness + 1e-12f);
    const Lanes noise = (span.load(raw + span.index) - inverse) * per_noise;
    const Lanes trust = squared(facing) / (squared(noise) * frame.found->strength + 1.f);
    span.store(select(frame.valid.at(span), trust, Lanes(0.f)), trusts + span.index);

    const Lanes outside = select(frame.shown.at(span), Lanes(0.f), Lanes(NAN));
    const Xyz<Lanes> color = frame.exposed(frame.load_planes(span, frame.color + span.index));
    const float per_contrast = 1 / settings.guide_contrast;
    span.store(outside, outsides + span.index);
    frame.store_planes(
        span, each(color, [&](Lanes v) { return log_of(v + 0.03f) * per_contrast + outside; }),
        guides + span.index);
  });
}
POINTOPS_BIND(find_normals);

// Lowers the trust, in place, next to pixels that have little.
void spread_doubt(const Context& context, const Tensor& surroundings, const Tensor& trust_plane) {
  const float* around = surroundings.as<float>();
  float* trust = trust_plane.as<float>();
  grid::for_spans(
      context, trust_plane.size(-2), trust_plane.size(-1), [=] POINTOPS_LAMBDA(const Span& span) {
        const Lanes share = squared(span.load(around + span.index));
        span.store(span.load(trust + span.index) * share * share * share, trust + span.index);
      });
}
POINTOPS_BIND(spread_doubt);

// Scales normals, in place, by the weight that they are to have in a blur.
void weigh_normals(const Context& context, const Tensor& trust_plane,
                   const std::vector<Tensor>& parts, const Tensor& normal_planes) {
  const Frame frame(parts);
  const float* trust = trust_plane.as<float>();
  float* normals = normal_planes.as<float>();
  grid::for_spans(context, frame.height, frame.width, [=] POINTOPS_LAMBDA(const Span& span) {
    const Lanes weight = span.load(trust + span.index) + 0.01f;
    frame.store_planes(span, frame.load_planes(span, normals + span.index) * weight,
                       normals + span.index);
  });
}
POINTOPS_BIND(weigh_normals);

}  // namespace pointops
