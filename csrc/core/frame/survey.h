// From a frame as it is stored to its colours, masks and inverse depth, and what a sample of them
// says of its backdrop, exposure and gaps. As models/inputs/background.py and exposure.py.
#pragma once

#include "core/frame/frame.h"

namespace pointops {
namespace {

POINTOPS_DEVICE Lanes decoded_srgb(Lanes value) {
  const Lanes curved = exp_of(2.4f * log_of((positive_part(value) + 0.055f) * (1 / 1.055f)));
  return select(value <= 0.04045f, value * (1 / 12.92f), curved);
}

template <class Color, class Depth>
void decode(const Context& context, const Frame frame, const Color* rgb, const Depth* stored,
            const bool* mask, bool is_srgb, bool* valid) {
  const float step = std::is_integral_v<Color> ? 1.f / ((1ull << 8 * sizeof(Color)) - 1) : 1;
  const float no_depth = std::is_integral_v<Depth> ? 65535 : INFINITY,
              noise = is_srgb ? 7.5e-4f : 0;
  grid::for_spans(context, frame.height, frame.width, [=] POINTOPS_LAMBDA(const Span& span) {
    const int64_t first = span.index;
    const Flags is_shown = span.collect([&](int i) { return !mask || mask[first + i]; }) > 0.f;
    const Lanes z = span.collect([&](int i) { return stored[first + i]; });
    const Flags is_valid = is_shown & (z > 0.f) & (z < no_depth);
    const Xyz<Lanes> color = each(span.load_triples(rgb + 3 * first), [&](Lanes value) {
      return select(is_shown, is_srgb ? decoded_srgb(value * step) : value * step, Lanes(0.f));
    });
    frame.store_planes(span, color, frame.color + first);
    span.store(select(is_valid, z, Lanes(NAN)), frame.depth + first);
    span.scatter(select(is_valid, Lanes(1.f), Lanes(0.f)),
                 [&](int i, float v) { valid[first + i] = v > 0; });
    frame.shown.set(span, is_shown), frame.valid.set(span, is_valid);
    frame.lit.set(span, largest_of(color) > noise);
  });
}

// Infinite, unless the largest distance is shared by many far points, and by little else.
POINTOPS_DEVICE float start_of_backdrop(const Values& distances, const Values& ranges,
                                        const Values& spare) {
  const float end = distances.largest_up_to(INFINITY), start = end / 1.02f, near = end / 1.5f;
  const int count = distances.count([=](Lanes v) { return v > start; });
  const bool has_both = count >= 0.05 * kSamples && count <= 0.998 * kSamples;
  if (!has_both || count < 0.9 * distances.count([=](Lanes v) { return v > near; }))
    return INFINITY;
  float medians[2];
  for (int is_behind = 0; is_behind < 2; ++is_behind) {
    medians[is_behind] = spare
                             .fill([&](const Span& span) {
                               const Lanes range = ranges.at(span), none(NAN);
                               return select(distances.at(span) > start, is_behind ? range : none,
                                             is_behind ? none : range);
                             })
                             .median();
  }
  return medians[1] >= 8 * medians[0] ? start : INFINITY;
}

POINTOPS_DEVICE void find_backdrop(const Team& team, const Frame& frame) {
  draw(team, frame.valid, frame.array(Frame::kArrays), frame.array(Frame::kValid));
  const Values z = frame.values(team, 0), ranges = frame.values(team, 1);
  z.fill([&](const Span& span) { return frame.sampled(span, Frame::kValid).of(frame.depth); });
  ranges.fill([&](const Span& span) {
    const Xyz<Lanes> rays = frame.sampled(span, Frame::kValid).rays();
    return z.at(span) * sqrt(dot(rays, rays));
  });
  const float least_z = start_of_backdrop(z, ranges, frame.values(team, 2));
  const float least_range = start_of_backdrop(ranges, ranges, frame.values(team, 2));
  if (team.index == 0) frame.found->backdrop_z = least_z, frame.found->backdrop_range = least_range;
}

// Replaces a sample by one of those of its pixels that pass a test.
template <class Test>
POINTOPS_DEVICE void narrow(const Team& team, const Frame& frame, Frame::Array sample, Test test) {
  const FlagPlane chosen{reinterpret_cast<uint32_t*>(frame.array(Frame::kChosen)), 1, kSamples};
  team.for_spans(kSamples, [&](const Span& span) { chosen.set(span, test(span)); });
  int32_t *pixels = frame.array(sample), *picks = frame.array(Frame::kPicks);
  if (draw(team, chosen, frame.array(Frame::kDrawn), picks) == kSamples) return;
  for (int i = team.index; i < kSamples; i += team.size) picks[i] = pixels[picks[i]];
  team.barrier();
  for (int i = team.index; i < kSamples; i += team.size) pixels[i] = picks[i];
  team.barrier();
}

// Leaves the sample kLit on the subject.
POINTOPS_DEVICE float gain_of(const Team& team, const Frame& frame) {
  int32_t *before = frame.array(Frame::kArrays), *pixels = frame.array(Frame::kLit);
  if (!draw(team, frame.lit, before, pixels)) draw(team, frame.shown, before, pixels);
  const auto grey_of = [&](const Span& span) {
    const Xyz<Lanes> color = frame.sampled(span, Frame::kLit).color();
    return total_of(each(color, [](Lanes v) { return positive_part(v); })) * (1.f / 3);
  };
  const Values grey = frame.values(team, 0), apart = frame.values(team, 1);
  const float middle = grey.fill(grey_of).median();
  const float bright = apart
                           .fill([&](const Span& span) {
                             return select(grey.at(span) > 16 * middle, grey.at(span), Lanes(NAN));
                           })
                           .median();
  const int count = apart.count([](Lanes v) { return v == v; });
  const bool is_dim = bright * middle < 0.01f;
  const bool could_be_object = count >= (bright > 2 ? kSamples / 100 : kSamples / 2000);
  const bool stands_out = 2 * count >= grey.count([=](Lanes v) { return v > 4 * middle; });
  const float low = is_dim && could_be_object && stands_out ? 4 * middle : -1;
  const float high = is_dim ? INFINITY : kLightSource * middle;
  narrow(team, frame, Frame::kLit,
         [&](const Span& span) { return (grey.at(span) > low) & (grey.at(span) <= high); });
  return frame.settings.brightness / grey.fill(grey_of).brightness();
}

// Leaves the sample kValid on the foreground.
POINTOPS_DEVICE void find_gaps(const Team& team, const Frame& frame, Findings& found) {
  constexpr float kWidestGap = 2 * kLn2, kWidestSpan = 11.512925f;  // the logs of 4 and 1e5
  if (found.has_backdrop())
    draw(team, frame.valid, frame.array(Frame::kArrays), frame.array(Frame::kValid));
  const auto depth_of = [&](const Span& span) {
    return frame.sampled(span, Frame::kValid).of(frame.depth);
  };
  const Values logs = frame.values(team, 0);
  logs.fill([&](const Span& span) { return log_of(depth_of(span)); });
  const float nearest = logs.least_above(-INFINITY), farthest = logs.largest_up_to(INFINITY);
  float start = 0, width = 0, second_start = 0, second_width = 0;
  for (float at = nearest; at < farthest;) {
    float next = logs.largest_up_to(at + kWidestGap);
    const bool is_gap = next == at;
    if (is_gap) next = logs.least_above(at);
    if (const float excess = is_gap ? next - at - kWidestGap : 0; excess > width) {
      second_start = start, second_width = width, start = at + kLn2, width = excess;
    } else if (excess > second_width) {
      second_start = at + kLn2, second_width = excess;
    }
    at = next;
  }
  found.gap_starts[0] = start, found.gap_starts[1] = second_start;
  found.gap_widths[0] = width, found.gap_widths[1] = second_width;
  const float middle = found.without_gaps(logs.of_rank(kSamples / 2));
  found.low = larger(nearest - kWidestGap, middle - kWidestSpan);
  found.high = smaller(found.without_gaps(farthest) + kWidestGap, middle + kWidestSpan);
  found.untouched_low = exp_of(found.low),
  found.untouched_high = width > 0 ? 0 : exp_of(found.high);

  float end = INFINITY;
  for (int i = 0; i < kGaps; ++i) {
    const float level = found.gap_starts[i];
    const bool ends_a_layer = found.gap_widths[i] > 0 &&
                              logs.count([=](Lanes v) { return v < level; }) - 1 >= 0.02 * kSamples;
    if (ends_a_layer) end = smaller(end, level);
  }
  if (end < INFINITY)
    narrow(team, frame, Frame::kValid, [&](const Span& span) { return logs.at(span) < end; });
  found.typical = found.closed(frame.values(team, 1).fill(depth_of).median());
}

POINTOPS_DEVICE void find_box(const Team& team, const Frame& frame, Findings& found) {
  const int32_t height = int32_t(frame.height), width = int32_t(frame.width),
                row_words = frame.shown.row_words();
  int32_t top = height, left = width, bottom = 0, right = 0;
  for (int32_t i = team.index; i < frame.shown.size(); i += team.size) {
    const uint32_t word = frame.shown.words[i];
    if (!word) continue;
    const int32_t y = i / row_words, x = 32 * (i - y * row_words);
    top = smaller(top, y), bottom = larger(bottom, y + 1);
    left = smaller(left, x + highest_bit(word & (0 - word))),
    right = larger(right, x + highest_bit(word) + 1);
  }
  top = team_min(team, top), bottom = -team_min(team, -bottom);
  left = team_min(team, left), right = -team_min(team, -right);
  if (bottom == 0) top = left = 0, bottom = right = 1;
  found.top = top, found.left = left, found.height = bottom - top, found.width = right - left;
}

template <class Depth>
void decode_any_color(const Context& context, const Frame& frame, const Tensor& rgb,
                      const Depth* depth, const bool* mask, bool is_srgb, bool* valid) {
  dispatch<uint8_t, uint16_t, float>(rgb, [&](auto color) {
    decode(context, frame, rgb.as<decltype(color)>(), depth, mask, is_srgb, valid);
  });
}

}  // namespace

// rgb (H, W, 3); depth (H, W); mask (H, W) bool or None. It writes `valid` (H, W) bool, and for
// fill_holes three (H, W) planes: inverse depth, the factor that closes the gaps, and their weight.
void survey_frame(const Context& context, const Tensor& rgb, const Tensor& depth,
                  const Tensor& mask, bool is_srgb, const std::vector<Tensor>& parts,
                  const Tensor& valid, const Tensor& inverse_depth, const Tensor& closing,
                  const Tensor& weight) {
  const Frame frame(parts);
  dispatch<uint16_t, float>(depth, [&](auto z) {
    decode_any_color(context, frame, rgb, depth.as<decltype(z)>(), mask.as<bool>(), is_srgb,
                     valid.as<bool>());
  });
  grid::as_team(context, [=] POINTOPS_LAMBDA(const Team& team) { find_backdrop(team, frame); });
  grid::for_each(context, frame.shown.size(), [=] POINTOPS_LAMBDA(int64_t word) {
    if (!frame.found->has_backdrop()) return;
    const int64_t y = word / frame.shown.row_words(), first = 32 * (word % frame.shown.row_words());
    uint32_t kept = 0;
    for (int bit = 0; bit < 32; ++bit) {
      const int64_t x = smaller(first + bit, frame.width - 1);
      const Xyz<Lanes> ray = frame.rays(Lanes(float(x)), Lanes(float(y)));
      kept |= uint32_t(!any(frame.found->is_backdrop(Lanes(frame.depth[y * frame.width + x]), ray)))
              << bit;
    }
    frame.shown.words[word] &= kept, frame.valid.words[word] &= kept, frame.lit.words[word] &= kept;
  });
  grid::as_team(context, [=] POINTOPS_LAMBDA(const Team& team) {
    Findings found = *frame.found;
    found.gain = gain_of(team, frame), found.moves_depth = 0;
    find_gaps(team, frame, found);
    find_box(team, frame, found);
    if (team.index == 0) *frame.found = found;
  });
  float *inverses = inverse_depth.as<float>(), *factors = closing.as<float>(),
        *weights = weight.as<float>();
  grid::for_spans(context, frame.height, frame.width, [=] POINTOPS_LAMBDA(const Span& span) {
    Findings& found = *frame.found;
    const Flags is_valid = frame.valid.at(span);
    const Lanes z = span.load(frame.depth + span.index);
    Lanes closed = z;
    if (any(is_valid & ((z < found.untouched_low) | (z > found.untouched_high)))) {
      closed = found.closed(z);
      if (!grid::load_fresh(&found.moves_depth)) grid::atomic_max(&found.moves_depth, 1);
    }
    span.store(found.typical / closed, inverses + span.index);
    span.store(closed / z, factors + span.index);
    span.store(select(is_valid, Lanes(1.f), Lanes(0.f)), weights + span.index);
  });
}
POINTOPS_BIND(survey_frame);

}  // namespace pointops
