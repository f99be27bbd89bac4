// surface-net's U-shaped network on one lattice, as models/networks/surface/unet.py has it.
//
// The weights are one array, with the layers in the order in which they run. The file that includes
// this one defines `apply`, the matrix product, which is all that differs between back ends.
#pragma once

#include "core/cells/clues.h"
#include "core/cells/mixing.h"

namespace pointops {
namespace {

constexpr int kLightLevel = 2;  // gives the light direction; attention starts here
constexpr float kFrameSide = 1.66f;

// One level's arrays.
struct Level {
  Rows rows;
  int width;
  const int32_t* taps;
  Blends children, parents;
  Described* described;
  Xyz<float>* details;
  Decided* decided;
  float *clues, *features;
};

// Hands out the weights, and the scratch that the blocks share.
struct Layers {
  const Context& context;
  const float *weights, *end;
  float *hidden, *wide, *palette;

  void run(const Level& level, const float* input, int inputs, bool has_taps, float* output,
           int outputs, CellLayer::Ending ending) {
    const CellLayer layer{level.rows, input,  inputs,  has_taps ? level.taps : nullptr,
                          weights,    output, outputs, ending};
    weights = layer.bias() + layer.stride();
    if (weights > end) throw std::logic_error("too few weights for this network");
    apply(context, layer);
  }

  void local(const Level& level) {
    run(level, level.features, level.width, true, hidden, level.width, CellLayer::kRelu);
    run(level, hidden, level.width, false, level.features, level.width, CellLayer::kAdded);
  }

  void distant(const Level& level, bool is_attention) {
    const int heads = is_attention ? heads_of(level.width) : 1;
    const int projected = is_attention ? 3 * heads * kHeadWidth : kPaletteRow;
    standardize(context, level.rows, level.features, level.width, hidden);
    run(level, hidden, level.width, false, wide, projected, CellLayer::kPlain);
    if (is_attention) {
      attend(context, level.rows, wide, heads, hidden);
    } else {
      compare_with_palette(context, level.rows, wide, palette, hidden);
    }
    run(level, hidden, heads * kHeadWidth, false, level.features, level.width, CellLayer::kAdded);
  }

  static int heads_of(int width) { return larger(width / (2 * kHeadWidth), 1); }
};

void describe_levels(const Context& context, const std::vector<Level>& levels, const float* means,
                     double cell_size) {
  const Level finest = levels[0];
  grid::for_rows(context, finest.rows.capacity, finest.rows.count,
                 [=] POINTOPS_LAMBDA(int64_t cell) {
                   finest.described[cell] = sums_of(means + kMeans * cell);
                 });
  for (size_t i = 1; i < levels.size(); ++i) {
    const Level level = levels[i];
    const Described* below = levels[i - 1].described;
    grid::for_rows(context, level.rows.capacity, level.rows.count,
                   [=] POINTOPS_LAMBDA(int64_t cell) {
                     level.described[cell] = blend_of(level.children, cell, below);
                   });
  }
  for (size_t i = levels.size(); i-- > 0;) {
    const Level level = levels[i];
    const Described* above = i + 1 < levels.size() ? levels[i + 1].described : nullptr;
    const float voxel = float(cell_size), factor = float(1 << i);
    grid::for_rows(
        context, level.rows.capacity, level.rows.count, [=] POINTOPS_LAMBDA(int64_t cell) {
          const float size =
              factor * (voxel > 0 ? voxel : kFrameSide / sqrt(float(*finest.rows.count)));
          Described around = above ? blend_of(level.parents, cell, above) : Described{};
          if (!above && voxel > 0)
            around.xyz = level.described[cell].xyz * (1 / level.described[cell].coverage);
          level.details[cell] = describe(level.described[cell], around, size, voxel == 0,
                                         level.clues + kClues * cell);
          level.decided[cell] = {};
        });
  }
}

void hand_down(Layers& layers, const Level above, const Level level) {
  layers.run(above, above.features, above.width, false, layers.wide, level.width,
             CellLayer::kPlain);
  blend_rows(layers.context, level.rows, level.parents, layers.wide, level.width, true,
             level.features);
  float* guides = layers.hidden;
  grid::for_rows(layers.context, level.rows.capacity, level.rows.count,
                 [=] POINTOPS_LAMBDA(int64_t cell) {
                   level.decided[cell] = blend_of(level.parents, cell, above.decided);
                   write_guide(level.described[cell], level.details[cell], level.decided[cell],
                               guides + kGuide * cell);
                 });
  layers.run(level, guides, kGuide, false, level.features, level.width, CellLayer::kAdded);
}

// The decisions share a layer with the light's direction or, at the finest level, with the slopes.
void decide(Layers& layers, const Level level, bool gives_light, float* fields) {
  const int width = kDecisions + (gives_light ? 3 : 0) + (fields ? kSlopes : 0);
  const float* decisions = layers.hidden;
  layers.run(level, level.features, level.width, false, layers.hidden, width, CellLayer::kPlain);
  grid::for_rows(layers.context, level.rows.capacity, level.rows.count,
                 [=] POINTOPS_LAMBDA(int64_t cell) {
                   const float* own = decisions + width * cell;
                   Decided& decided = level.decided[cell];
                   decided.albedo = decided.albedo + decided_change(own, level.details[cell]);
                   if (gives_light) decided.light = unit(load_xyz(own + kDecisions));
                   if (fields)
                     write_fields(decided, level.described[cell].look, own + kDecisions,
                                  fields + kFields * cell);
                 });
}

// Divides one block of scratch, or without one only measures it.
struct Arena {
  float* start;
  int64_t used = 0;

  template <class T = float>
  T* take(int64_t count) {
    T* part = start ? reinterpret_cast<T*>(start + used) : nullptr;
    used += ceil_div(count * int64_t(sizeof(T) / sizeof(float)), 16) * 16;
    return part;
  }
};

std::vector<Level> lay_out(const Lattice& lattice, const std::vector<int64_t>& widths, Arena& arena,
                           Layers& layers) {
  std::vector<Level> levels;
  int64_t most = 0;
  for (int i = 0; i < lattice.levels; ++i) {
    const int64_t rows = lattice.capacity(i), first = lattice.starts[i], width = widths.at(i);
    levels.push_back({{rows, lattice.counts + i},
                      int(width),
                      lattice.taps + kTaps * first,
                      lattice.children.from(first),
                      lattice.parents.from(first),
                      arena.take<Described>(rows),
                      arena.take<Xyz<float>>(rows),
                      arena.take<Decided>(rows),
                      arena.take(kClues * rows),
                      arena.take(width * rows)});
    const int64_t projected = i > 0 ? 3 * kHeadWidth * Layers::heads_of(int(width)) : kHeadWidth;
    most = larger(most, rows * std::max({width, projected, widths.at(larger(i - 1, 0))}));
  }
  layers.hidden = arena.take(most), layers.wide = arena.take(most),
  layers.palette = arena.take(kPaletteScratch);
  return levels;
}

}  // namespace

// means (cells, kMeans) of the finest level; `cell_size` is 0 for a frame; fields (cells, kFields).
void run_surface_net(const Context& context, const Tensor& means, const std::vector<Tensor>& tables,
                     const std::vector<int64_t>& starts, double cell_size, const Tensor& weights,
                     const std::vector<int64_t>& widths, const std::vector<int64_t>& blocks,
                     const Tensor& fields) {
  const Lattice lattice(tables, starts);
  Layers layers{
      context, weights.as<float>(), weights.as<float>() + weights.elements(), nullptr, nullptr,
      nullptr};
  Arena measured{nullptr};
  lay_out(lattice, widths, measured, layers);
  Arena arena{grid::scratch<float>(context, measured.used)};
  const std::vector<Level> levels = lay_out(lattice, widths, arena, layers);
  const int top = lattice.levels - 1;

  describe_levels(context, levels, means.as<float>(), cell_size);
  for (int i = 0; i <= top; ++i) {
    const Level& level = levels[i];
    layers.run(level, level.clues, kClues, true, level.features, level.width, CellLayer::kRelu);
    if (i > 0) {
      const Level& below = levels[i - 1];
      blend_rows(context, level.rows, level.children, below.features, below.width, false,
                 layers.hidden);
      layers.run(level, layers.hidden, below.width, false, level.features, level.width,
                 CellLayer::kAdded);
    }
    for (int block = 0; block < blocks.at(i) / 2; ++block) layers.local(level);
  }
  layers.distant(levels[top], top >= kLightLevel);
  for (int i = top; i >= 0; --i) {
    if (i < top) hand_down(layers, levels[i + 1], levels[i]);
    for (int block = 0; block < blocks[i] - blocks[i] / 2; ++block) {
      layers.local(levels[i]);
      if (block == 0 && i > 0) layers.distant(levels[i], i >= kLightLevel);
    }
    decide(layers, levels[i], i == kLightLevel, i == 0 ? fields.as<float>() : nullptr);
  }
  if (layers.weights != layers.end) throw std::logic_error("too many weights for this network");
}
POINTOPS_BIND(run_surface_net);

}  // namespace pointops
