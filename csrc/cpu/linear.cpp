// A float32 training layer, forward and backward, a tile at a time.
//
// Only pre-activations are stored. The previous layer's norm and ReLU are applied as a tile is
// loaded, and statistics are summed as it is stored, so each pass reads and writes each array once.
// All three products (output, weight gradient, input gradient) skip the inputs that are dead in the
// whole tile. Every thread takes a fixed run of tiles, so results are the same from one run to the
// next.
#include <numeric>

#include "core/affine.h"
#include "cpu/lookahead.h"
#include "cpu/parallel.h"
#include "cpu/stack.h"
#include "kernel.h"

namespace pointops {
namespace {

// Up to kTilePoints rows of one cloud.
struct TileRows {
  int64_t cloud, first;
  const int32_t* rows;
  int count;

  template <class Float>
  Float* address(Float* data, int64_t width, int point) const {
    return data + (first + rows[point]) * width;
  }
};

// One panel's columns of a (3, width) norm.
struct PanelNorm {
  Norm<Floats> vectors[kTileVectors];

  PanelNorm(const float* norm, int64_t width, Columns part) {
    const TileRow center = part.load(norm), scale = part.load(norm + width),
                  shift = part.load(norm + 2 * width);
    for (int v = 0; v < kTileVectors; ++v)
      vectors[v] = {center.vectors[v], scale.vectors[v], shift.vectors[v]};
  }
};

// Adds a tile's float sums to float64 totals, which are padded to whole panels.
void add_to(const TileRow& sums, double* __restrict totals) {
  for (int i = 0; i < kTilePoints; ++i) totals[i] += sums.values()[i];
}

class Job {
 public:
  const Clouds clouds;
  const Parts parts;
  const int64_t inputs;

  Job(int threads, const Tensor& x, const Tensor& offsets, const Tensor& mask, const Tensor& order,
      const Tensor& norm, bool relu)
      : clouds(clouds_of(x, offsets)),
        parts(threads, clouds.rows, 2 * kTilePoints),
        inputs(x.size(2)),
        x_(x.as<float>()),
        norm_(norm.as<float>()),
        mask_(mask.as<bool>()),
        order_(order),
        floor_(floor_of(relu)) {}

  // Calls body(rows, next rows) for each of a part's tiles, and zeroes its masked rows of `result`,
  // if given.
  template <class Body>
  void for_tiles(int64_t part, float* result, int64_t width, Body&& body) const {
    for (int64_t row = parts.begin(part); result && mask_ && row < parts.begin(part + 1); ++row) {
      if (!mask_[row]) std::fill_n(result + row * width, width, 0.f);
    }
    clouds_in_part(clouds, parts, part, kTilePoints,
                   [&](int64_t cloud, int64_t begin, int64_t end) {
                     const ListedRows listed(order_, clouds, cloud);
                     const auto rows_of = [&](int64_t tile) {
                       return TileRows{cloud, clouds.begin(cloud), listed.tile_rows(tile),
                                       listed.tile_size(tile)};
                     };
                     const int64_t last = ceil_div(std::min(end, listed.count), kTilePoints);
                     for (int64_t tile = ceil_div(begin, kTilePoints); tile < last; ++tile) {
                       body(rows_of(tile), tile + 1 < last ? rows_of(tile + 1) : TileRows{});
                     }
                   });
  }

  // The layer's activated input. Missing points are zeros.
  Tile load(const TileRows& rows, Tile tile) const {
    for (const Columns part : Panels(inputs)) {
      const PanelNorm norm(norm_, inputs, part);
      Panel panel;
      for (int point = 0; point < rows.count; ++point) {
        const TileRow x = part.load(rows.address(x_, inputs, point));
        for (int v = 0; v < kTileVectors; ++v)
          panel[point].vectors[v] = norm.vectors[v].apply(x.vectors[v], floor_);
      }
      std::fill(panel + rows.count, panel + kTilePoints, TileRow{});
      append_units(panel, part, tile);
    }
    return tile;
  }

  // Takes the gradient of the activated input, a row for each unit, back through ReLU and norm.
  void store_gradient(const TileRows& rows, const TileRow* units, float* x_gradient,
                      double* sums) const {
    for (const Columns part : Panels(inputs)) {
      const PanelNorm norm(norm_, inputs, part);
      Panel panel;
      transpose(units + part.first, panel);
      TileRow plain{}, weighted{};
      for (int point = 0; point < rows.count; ++point) {
        TileRow x = part.load(rows.address(x_, inputs, point));
        for (int v = 0; v < kTileVectors; ++v) {
          const Floats passed =
              norm.vectors[v].passed(panel[point].vectors[v], x.vectors[v], floor_);
          plain.vectors[v] = plain.vectors[v] + passed;
          weighted.vectors[v] =
              multiply_add(passed, x.vectors[v] - norm.vectors[v].center, weighted.vectors[v]);
          x.vectors[v] = passed * norm.vectors[v].scale;
        }
        part.store(x, rows.address(x_gradient, inputs, point));
      }
      add_to(plain, sums + part.first);
      add_to(weighted, sums + padded_width(inputs) + part.first);
    }
  }

 private:
  const float *x_, *norm_;
  const bool* mask_;
  const Tensor& order_;
  const Floats floor_;
};

// Each part's (rows, padded width) sums.
struct PartialSums {
  int64_t rows, width;
  std::vector<std::vector<double>> parts;

  PartialSums(int64_t count, int64_t rows, int64_t width)
      : rows(rows), width(width), parts(count) {}

  double* start(int64_t part) {
    parts[part].assign(rows * padded_width(width), 0.0);
    return parts[part].data();
  }

  template <class T>
  void total(T* result) const {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < width; ++i) {
        double sum = 0;
        for (const auto& part : parts) sum += part[row * padded_width(width) + i];
        result[row * width + i] = T(sum);
      }
    }
  }
};

// Adds a panel's values and their squares. Squares are taken about the first point, for precision.
void add_moments(const Panel& panel, int count, double* __restrict sums,
                 double* __restrict squares) {
  TileRow sum{}, square{};
  for (int point = 1; point < count; ++point) {
    for (int v = 0; v < kTileVectors; ++v) {
      const Floats offset = panel[point].vectors[v] - panel[0].vectors[v];
      sum.vectors[v] = sum.vectors[v] + offset;
      square.vectors[v] = multiply_add(offset, offset, square.vectors[v]);
    }
  }
  for (int i = 0; i < kTilePoints; ++i) {
    const double origin = panel[0].values()[i], offsets = sum.values()[i];
    sums[i] += offsets + count * origin;
    squares[i] += square.values()[i] + origin * (2 * offsets + count * origin);
  }
}

}  // namespace

// z = relu?(norm(x)) weight^T + bias, with a norm (3, in) as in affine.cpp; sums (2, out) float64
// are those of z and of its square. Only the CPU has this kernel and the next.
void linear_forward(const Context& context, const Tensor& x, const Tensor& offsets,
                    const Tensor& mask, const Tensor& order, const Tensor& norm, bool relu,
                    const Tensor& weight, const Tensor& bias, const Tensor& z, const Tensor& sums) {
  const Job job(context.threads, x, offsets, mask, order, norm, relu);
  const int64_t outputs = z.size(2);
  const float* weights = weight.as<float>();
  PartialSums moments(job.parts.count, 2, outputs);
  prefer_huge_pages(z.data, z.elements() * sizeof(float));
  parallel_for(context.threads, job.parts.count, [&](int64_t part) {
    const Tiles storage(1, job.inputs);
    const Buffer<TileRow> units(padded_width(outputs));
    std::fill_n(units.data(), padded_width(outputs), TileRow{});
    double* totals = moments.start(part);
    Lookahead lookahead;
    job.for_tiles(part, z.as<float>(), outputs, [&](const TileRows& rows, const TileRows& next) {
      lookahead.clear();
      lookahead.add(rows, z.as<float>(), outputs);
      lookahead.add(next, x.as<float>(), job.inputs);
      lookahead.spread_over(outputs);
      const float* biases = bias.as<float>() + rows.cloud * bias.batch_stride();
      const auto add_bias = [&](int unit, const TileRow& product) {
        lookahead.step();
        for (int v = 0; v < kTileVectors; ++v)
          units[unit].vectors[v] = product.vectors[v] + Floats(biases[unit]);
      };
      multiply(
          job.load(rows, storage[0]), int(outputs),
          [&](int unit) { return weights + unit * job.inputs; }, add_bias);
      for (const Columns columns : Panels(outputs)) {
        Panel panel;
        transpose(&units[columns.first], panel);
        for (int point = 0; point < rows.count; ++point)
          columns.store(panel[point], rows.address(z.as<float>(), outputs, point));
        add_moments(panel, rows.count, totals + columns.first,
                    totals + padded_width(outputs) + columns.first);
      }
    });
  });
  moments.total(sums.as<double>());
}
POINTOPS_BIND(linear_forward);

// The full gradient of z is gradient + z_norm(z), where `gradient` may be None. The weight and its
// gradient are transposed, (in, out). x_gradient and sums (2, in) are as in affine_backward; the
// weight and x_gradient may both be None. bias_gradient (clouds, out).
void linear_backward(const Context& context, const Tensor& x, const Tensor& offsets,
                     const Tensor& mask, const Tensor& order, const Tensor& norm, bool relu,
                     const Tensor& weight, const Tensor& z, const Tensor& gradient,
                     const Tensor& z_norm, const Tensor& x_gradient, const Tensor& sums,
                     const Tensor& weight_gradient, const Tensor& bias_gradient) {
  const Job job(context.threads, x, offsets, mask, order, norm, relu);
  const int64_t inputs = job.inputs, outputs = z.size(2), panels = ceil_div(outputs, kTilePoints);
  const float *weights = weight.as<float>(), *given = gradient.as<float>();
  PartialSums norm_sums(job.parts.count, 2, inputs),
      bias_sums(job.parts.count, job.clouds.count, outputs);
  const Buffer<TileRow> weight_sums(job.parts.count * panels * inputs);  // [part][panel][input]
  if (x_gradient) prefer_huge_pages(x_gradient.data, x_gradient.elements() * sizeof(float));

  parallel_for(context.threads, job.parts.count, [&](int64_t part) {
    const Tiles input_storage(1, inputs), output_storage(1, padded_width(outputs));
    const Buffer<TileRow> input_units(padded_width(inputs));
    Tile output_units = output_storage[0];
    std::iota(output_units.live_units, output_units.live_units + padded_width(outputs), 0);
    output_units.live = int(outputs);
    double *norm_totals = norm_sums.start(part), *bias_totals = bias_sums.start(part);
    TileRow* weight_totals = &weight_sums[part * panels * inputs];
    std::fill_n(weight_totals, panels * inputs, TileRow{});

    Lookahead lookahead;
    job.for_tiles(
        part, x_gradient.as<float>(), inputs, [&](const TileRows& rows, const TileRows& next) {
          const Tile in = job.load(rows, input_storage[0]);
          lookahead.clear();
          lookahead.add(rows, x_gradient.as<float>(), inputs);
          lookahead.add(next, x.as<float>(), inputs);
          lookahead.add(next, z.as<float>(), outputs);
          lookahead.add(next, given, outputs);
          lookahead.spread_over(panels * in.live);
          for (const Columns columns : Panels(outputs)) {
            const PanelNorm from_moments(z_norm.as<float>(), outputs, columns);
            Panel panel;
            TileRow total{};
            for (int point = 0; point < rows.count; ++point) {
              const TileRow value = columns.load(rows.address(z.as<float>(), outputs, point));
              const TileRow direct =
                  given ? columns.load(rows.address(given, outputs, point)) : TileRow{};
              for (int v = 0; v < kTileVectors; ++v) {
                panel[point].vectors[v] =
                    direct.vectors[v] +
                    from_moments.vectors[v].apply(value.vectors[v], Floats(-INFINITY));
                total.vectors[v] = total.vectors[v] + panel[point].vectors[v];
              }
            }
            std::fill(panel + rows.count, panel + kTilePoints, TileRow{});
            add_to(total, bias_totals + rows.cloud * padded_width(outputs) + columns.first);

            // The weight gradient is the same kernel with the points in the place of the units.
            TileRow* panel_totals = weight_totals + columns.first / kTilePoints * inputs;
            const auto accumulate = [&](int i, const TileRow& product) {
              lookahead.step();
              TileRow& sum = panel_totals[in.live_units[i]];
              for (int v = 0; v < kTileVectors; ++v)
                sum.vectors[v] = sum.vectors[v] + product.vectors[v];
            };
            multiply(
                Tile{panel, output_units.live_units, rows.count}, in.live,
                [&](int i) { return in.rows[i].values(); }, accumulate);
            if (x_gradient) transpose(panel, output_units.rows + columns.first, columns.count);
          }
          if (!x_gradient) return;
          // Only a ReLU makes the gradient of an input that is zero throughout a zero too.
          const auto unit_at = [&](int i) { return relu ? in.live_units[i] : i; };
          std::fill_n(input_units.data(), padded_width(inputs), TileRow{});
          multiply(
              output_units, relu ? in.live : int(inputs),
              [&](int i) { return weights + unit_at(i) * outputs; },
              [&](int i, const TileRow& product) { input_units[unit_at(i)] = product; });
          job.store_gradient(rows, input_units.data(), x_gradient.as<float>(), norm_totals);
        });
  });

  norm_sums.total(sums.as<double>());
  bias_sums.total(bias_gradient.as<float>());
  parallel_rows(context.threads, inputs, outputs, [&](int64_t input) {
    for (const Columns columns : Panels(outputs)) {
      TileRow total{};
      for (int64_t part = 0; part < job.parts.count; ++part) {
        const TileRow& sum =
            weight_sums[(part * panels + columns.first / kTilePoints) * inputs + input];
        for (int v = 0; v < kTileVectors; ++v) total.vectors[v] = total.vectors[v] + sum.vectors[v];
      }
      columns.store(total, weight_gradient.as<float>() + input * outputs);
    }
  });
}
POINTOPS_BIND(linear_backward);

}  // namespace pointops
