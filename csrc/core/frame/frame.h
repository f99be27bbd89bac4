// A frame on its way through the default model. models/inputs has each step in plain torch, with
// the reasons for it; models/networks/surface/fused_frame.py calls the kernels in order.
//
// Images are planes of floats, and masks are planes of bits. Whatever is learned of the frame stays
// on the device, in Findings, so no shape depends on it and the host never waits.
#pragma once

#include "core/camera.h"
#include "core/frame/statistics.h"

namespace pointops {

// Fields of `Preparation`, and the network's `side`.
struct Settings {
  float brightness, color_limit, radius, position_limit, edge_roughness, noisy_roughness,
      sensor_roughness, grazing_cosine, guide_contrast, side;
};

constexpr int kGaps = 2;
constexpr float kLightSource = 128;  // times the typical colour

struct Findings {
  float tolerance, strength;  // first, since the image filters take them as tensors
  int32_t moves_depth;        // whether any gap was closed or stray drawn in
  float backdrop_z, backdrop_range;
  float gain;
  float gap_starts[kGaps], gap_widths[kGaps], low, high;  // in log depth
  float untouched_low, untouched_high;
  float typical, roughness;
  Xyz<float> center;
  float scale;
  int32_t top, left, height, width;  // the box of what is shown
  int32_t cell_rows, cell_columns;
  float albedo_scale, even_shading;

  POINTOPS_DEVICE bool has_backdrop() const {
    return is_finite(backdrop_z) || is_finite(backdrop_range);
  }

  POINTOPS_DEVICE Flags is_backdrop(Lanes z, const Xyz<Lanes>& ray) const {
    return (z > backdrop_z) | (z * sqrt(dot(ray, ray)) > backdrop_range);
  }

  template <class V>
  POINTOPS_DEVICE V without_gaps(V log_depth) const {
    V closed = log_depth;
    for (int i = 0; i < kGaps; ++i)
      closed = closed - clamped(log_depth - gap_starts[i], 0, gap_widths[i]);
    return closed;
  }

  template <class V>
  POINTOPS_DEVICE V closed(V depth) const {
    const V logs = log_of(depth), moved = clamped(without_gaps(logs), low, high);
    return select(moved == logs, depth, exp_of(moved));
  }
};

// The tensors that every kernel is given, in this order.
struct Frame {
  int64_t height, width;
  Settings settings;
  Camera<float> host_camera;  // these two go by value: a copy would wait, or break a graph
  const float* intrinsics;    // null if they came from the host
  Findings* found;
  float* color;                 // (3, H, W), linear, and zero outside the mask
  float* depth;                 // NaN in holes and outside the mask
  FlagPlane shown, valid, lit;  // none of which includes a backdrop
  int32_t* scratch;

  explicit Frame(const std::vector<Tensor>& parts)
      : height(parts.at(4).size(0)),
        width(parts.at(4).size(1)),
        settings(*static_cast<const Settings*>(parts.at(0).data)),
        host_camera(parts[1].on_host ? Camera<float>(parts[1].as<float>()) : Camera<float>{}),
        intrinsics(parts[1].on_host ? nullptr : parts[1].as<float>()),
        found(static_cast<Findings*>(parts.at(2).data)),
        color(parts.at(3).as<float>()),
        depth(parts.at(4).as<float>()),
        shown{static_cast<uint32_t*>(parts.at(5).data), height, width},
        valid{shown.words + shown.size(), height, width},
        lit{valid.words + shown.size(), height, width},
        scratch(parts.at(6).as<int32_t>()) {
    if (parts[0].elements() * 4 != sizeof(Settings) ||
        parts[2].elements() * 4 < int64_t(sizeof(Findings)) ||
        parts[5].elements() < 3 * shown.size() ||
        parts[6].elements() <= kArrays * kSamples + shown.size()) {
      throw std::logic_error("a frame's buffers have the wrong sizes");
    }
  }

  POINTOPS_INLINE int64_t pixels() const { return height * width; }

  // The scratch: three samples of pixels that last, and what a team needs for a while.
  enum Array { kLit, kValid, kShown, kDrawn, kPicks, kChosen, kValues, kArrays = kValues + 4 };
  POINTOPS_DEVICE int32_t* array(int number) const { return scratch + number * kSamples; }
  POINTOPS_DEVICE Values values(const Team& team, int number) const {
    return {team, reinterpret_cast<float*>(array(kValues + number))};
  }

  POINTOPS_DEVICE Camera<float> camera() const {
    return intrinsics ? Camera<float>(intrinsics) : host_camera;
  }

  POINTOPS_DEVICE Xyz<Lanes> rays(Lanes u, Lanes v) const {
    const Camera<float> camera = this->camera();
    const Lanes y = (v - camera.cy) * (1 / camera.fy);
    return {(u - camera.cx - camera.skew * y) * (1 / camera.fx), y, Lanes(1.f)};
  }

  POINTOPS_DEVICE Xyz<Lanes> rays(const Span& span) const {
    return rays(span.columns(), Lanes(float(span.y)));
  }

  POINTOPS_DEVICE Xyz<Lanes> load_planes(const Span& span, const float* first) const {
    return {span.load(first), span.load(first + pixels()), span.load(first + 2 * pixels())};
  }

  POINTOPS_DEVICE void store_planes(const Span& span, const Xyz<Lanes>& values,
                                    float* first) const {
    span.store(values.x, first), span.store(values.y, first + pixels());
    span.store(values.z, first + 2 * pixels());
  }

  // A span of a sample, whose pixels are listed.
  struct Sampled {
    const Frame& frame;
    const Span& span;
    const int32_t* pixels;

    POINTOPS_DEVICE Lanes of(const float* plane) const {
      return span.collect([&](int lane) { return plane[pixels[lane]]; });
    }
    POINTOPS_DEVICE Xyz<Lanes> color() const {
      const float* red = frame.color;
      return {of(red), of(red + frame.pixels()), of(red + 2 * frame.pixels())};
    }
    POINTOPS_DEVICE Xyz<Lanes> rays() const {
      const int32_t width = int32_t(frame.width);
      return frame.rays(span.collect([&](int lane) { return pixels[lane] % width; }),
                        span.collect([&](int lane) { return pixels[lane] / width; }));
    }
  };

  POINTOPS_DEVICE Sampled sampled(const Span& span, Array sample) const {
    return {*this, span, array(sample) + span.x};
  }

  POINTOPS_DEVICE Xyz<Lanes> exposed(const Xyz<Lanes>& linear) const {
    const float level = settings.brightness, limit = settings.color_limit;
    const Xyz<Lanes> scaled = linear * Lanes(found->gain);
    const Flags is_source = largest_of(scaled) > kLightSource * level;
    return each(scaled,
                [=](Lanes v) { return clamped(select(is_source, Lanes(level), v), 0, limit); });
  }
};

}  // namespace pointops
