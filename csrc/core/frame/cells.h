// From a frame's pixels to the grid of cells over what it shows, as
// models/networks/surface/lattice.py.
//
// A cell's mean is torch's antialiased bilinear one. Columns are summed first, as that is vector
// work.
#pragma once

#include "core/cells/lattice.h"
#include "core/frame/frame.h"

namespace pointops {
namespace {

// The pixels of a box's side that a cell reads, with a triangle's weights.
struct Footprint {
  int32_t begin, end;
  float center, per_pixel, per_total;

  POINTOPS_DEVICE Footprint(int32_t cell, int32_t cells, int32_t pixels) {
    const float scale = float(pixels) / cells, reach = larger(scale, 1.f);
    center = scale * (cell + 0.5f), per_pixel = 1 / reach, per_total = 1;
    begin = larger(int32_t(center - reach + 0.5f), 0),
    end = smaller(int32_t(center + reach + 0.5f), pixels);
    float total = 0;
    for (int32_t i = begin; i < end; ++i) total += weight(i);
    per_total = 1 / total;
  }

  POINTOPS_DEVICE float weight(int32_t pixel) const {
    return positive_part(1 - abs((pixel + 0.5f - center) * per_pixel)) * per_total;
  }
};

// As `working_size`. The grid's sides are multiples of 8.
POINTOPS_DEVICE int32_t cells_along(int32_t length, const Findings& found, int32_t side) {
  const double scale = side / sqrt(double(found.height) * found.width);
  return 8 * smaller(larger(int32_t(rint(scale * length / 8)), 1), side);
}

POINTOPS_DEVICE void find_placement(const Team& team, const Frame& frame, const float* inverse) {
  draw(team, frame.shown, frame.array(Frame::kArrays), frame.array(Frame::kShown));
  const Values x = frame.values(team, 0), y = frame.values(team, 1), other = frame.values(team, 2);
  team.for_spans(kSamples, [&](const Span& span) {
    const Frame::Sampled pixels = frame.sampled(span, Frame::kShown);
    const Xyz<Lanes> rays = pixels.rays();
    span.store(rays.x, x.data + span.x), span.store(rays.y, y.data + span.x);
    span.store(-0.5f * log_of(pixels.of(inverse)), other.data + span.x);
  });
  const Xyz<float> center{x.trimmed_mean(0.25, 0.75), y.trimmed_mean(0.25, 0.75),
                          other.trimmed_mean(0.25, 0.75)};
  other.fill([&](const Span& span) {
    return sqrt(squared(x.at(span) - center.x) + squared(y.at(span) - center.y));
  });
  const float scale = frame.settings.radius / larger(other.trimmed_mean(0, 0.9), 1e-30f);
  if (team.index > 0) return;
  Findings& found = *frame.found;
  found.center = center, found.scale = scale;
  found.cell_rows = cells_along(found.height, found, int32_t(frame.settings.side));
  found.cell_columns = cells_along(found.width, found, int32_t(frame.settings.side));
}

POINTOPS_DEVICE Xyz<Lanes> normal_of_backdrop(const Findings& found, const Xyz<Lanes>& ray) {
  return is_finite(found.backdrop_z) ? Xyz<Lanes>{Lanes(0.f), Lanes(0.f), Lanes(-1.f)}
                                     : unit(ray) * Lanes(-1.f);
}

// Row `cell` of one level: its taps, the four cells below it, and the four above that it blends.
POINTOPS_DEVICE void link_cell(const Lattice& lattice, int level, int32_t cell, int32_t rows,
                               int32_t columns) {
  const int32_t y = cell / columns, x = cell % columns;
  const int64_t row = lattice.starts[level] + cell;
  for (int tap = 0; tap < kTaps; ++tap) {
    const int32_t v = y + tap / 3 - 1, u = x + tap % 3 - 1;
    lattice.taps[kTaps * row + tap] =
        v >= 0 && v < rows && u >= 0 && u < columns ? v * columns + u : -1;
  }
  const int32_t far_y = smaller(larger(y / 2 + (y % 2 ? 1 : -1), 0), rows / 2 - 1);
  const int32_t far_x = smaller(larger(x / 2 + (x % 2 ? 1 : -1), 0), columns / 2 - 1);
  for (int i = 0; i < 4; ++i) {
    const int down = i / 2, right = i % 2;
    lattice.children.cells[4 * row + i] = (2 * y + down) * 2 * columns + 2 * x + right;
    lattice.children.shares[4 * row + i] = 0.25f;
    lattice.parents.cells[4 * row + i] =
        (down ? far_y : y / 2) * (columns / 2) + (right ? far_x : x / 2);
    lattice.parents.shares[4 * row + i] = (down ? 0.25f : 0.75f) * (right ? 0.25f : 0.75f);
  }
}

}  // namespace

// From smooth inverse depth and blurred normals, which it makes unit in place. It writes the
// result's (H, W, 3) normals and points, the lattice's tables, and each finest cell's kMeans.
// `closing` counts only if depth was moved. `strips` is scratch of (most rows of cells, kFields,
// W).
void gather_cells(const Context& context, const Tensor& smooth_inverse, const Tensor& closing,
                  const Tensor& normal_planes, const std::vector<Tensor>& parts,
                  const std::vector<Tensor>& tables, const std::vector<int64_t>& starts,
                  const Tensor& strips, const Tensor& normal_rows, const Tensor& point_rows,
                  const Tensor& cell_means) {
  const Frame frame(parts);
  const Lattice lattice(tables, starts);
  const float *inverse = smooth_inverse.as<float>(), *factors = closing.as<float>();
  float *planes = normal_planes.as<float>(), *normals = normal_rows.as<float>(),
        *points = point_rows.as<float>();
  float *sums = strips.as<float>(), *means = cell_means.as<float>();
  grid::as_team(context, [=] POINTOPS_LAMBDA(const Team& team) {
    find_placement(team, frame, inverse);
    if (team.index > 0) return;
    for (int level = 0; level < lattice.levels; ++level) {
      lattice.counts[level] =
          (frame.found->cell_rows >> level) * (frame.found->cell_columns >> level);
    }
  });

  grid::for_spans(context, frame.height, frame.width, [=] POINTOPS_LAMBDA(const Span& span) {
    const Findings& found = *frame.found;
    const Flags is_shown = frame.shown.at(span);
    const Xyz<Lanes> ray = frame.rays(span), zero{Lanes(0.f), Lanes(0.f), Lanes(0.f)};
    Xyz<Lanes> normal =
        unit(frame.load_planes(span, planes + span.index) - unit(ray) * Lanes(1e-9f));
    normal = select_xyz(is_shown & (normal.z == normal.z), normal, zero);
    frame.store_planes(span, normal, planes + span.index);
    Lanes z = found.typical / span.load(inverse + span.index);
    if (found.moves_depth) z = z / span.load(factors + span.index);
    if (found.has_backdrop()) {
      const Lanes measured = span.load(frame.depth + span.index);
      const Flags on_backdrop = (measured > 0.f) & !is_shown;
      normal = select_xyz(on_backdrop, normal_of_backdrop(found, ray), normal);
      z = select(on_backdrop, measured, z);
    }
    const auto finite = [](Lanes v) {
      return select(v == v, clamped(v, -FLT_MAX, FLT_MAX), Lanes(0.f));
    };
    span.store_triples(normal, normals + 3 * span.index);
    span.store_triples(each(ray * z, finite), points + 3 * span.index);
  });

  grid::for_spans(
      context, strips.size(0), frame.width,
      [=] POINTOPS_LAMBDA(const Span& strip) {
        const Findings& found = *frame.found;
        const Footprint rows(int32_t(strip.y), found.cell_rows, found.height);
        const float limit = frame.settings.position_limit;
        const Lanes zero(0.f);
        Xyz<Lanes> xyz{zero, zero, zero}, color = xyz, normal = xyz;
        Lanes coverage = zero;
        for (int32_t i = rows.begin; i < rows.end; ++i) {
          const int64_t y = found.top + i;
          const Span span{y, strip.x, y * frame.width + strip.x, strip.count};
          const Flags is_shown = frame.shown.at(span);
          const Lanes weight = select(is_shown, Lanes(rows.weight(i)), zero);
          Xyz<Lanes> place = frame.rays(span);
          place.z = select(is_shown, -0.5f * log_of(span.load(inverse + span.index)), zero);
          place = (place - convert<Lanes>(found.center)) * Lanes(found.scale);
          xyz = xyz + each(place, [=](Lanes v) { return clamped(v, -limit, limit); }) * weight;
          color = color + frame.exposed(frame.load_planes(span, frame.color + span.index)) * weight;
          normal = normal + frame.load_planes(span, planes + span.index) * weight;
          coverage = coverage + weight;
        }
        const Lanes channels[kMeans] = {xyz.x,   xyz.y,    xyz.z,    color.x,  color.y,
                                        color.z, normal.x, normal.y, normal.z, coverage};
        POINTOPS_UNROLL
        for (int c = 0; c < kMeans; ++c)
          strip.store(channels[c], sums + (strip.y * kMeans + c) * frame.width + strip.x);
      },
      &frame.found->cell_rows);

  grid::for_rows(context, lattice.capacity(0), lattice.counts, [=] POINTOPS_LAMBDA(int64_t cell) {
    const Findings& found = *frame.found;
    const Footprint columns(int32_t(cell) % found.cell_columns, found.cell_columns, found.width);
    const float* strip =
        sums + int32_t(cell) / found.cell_columns * kMeans * frame.width + found.left;
    float totals[kMeans] = {};
    for (int32_t x = columns.begin; x < columns.end; ++x) {
      const float weight = columns.weight(x);
      POINTOPS_UNROLL
      for (int c = 0; c < kMeans; ++c) totals[c] += weight * strip[c * frame.width + x];
    }
    const float coverage = totals[kMeans - 1], per_coverage = 1 / larger(coverage, FLT_MIN);
    POINTOPS_UNROLL
    for (int c = 0; c < kMeans; ++c)
      means[kMeans * cell + c] = c + 1 < kMeans ? totals[c] * per_coverage : coverage;
    for (int level = 0; level < lattice.levels; ++level) {
      const int32_t step = 1 << 2 * level;  // spreads a coarse level's cells over the threads
      if (cell % step == 0)
        link_cell(lattice, level, int32_t(cell / step), found.cell_rows >> level,
                  found.cell_columns >> level);
    }
  });
}
POINTOPS_BIND(gather_cells);

}  // namespace pointops
