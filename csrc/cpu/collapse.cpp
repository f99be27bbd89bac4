#include "cpu/collapse.h"

#include <cfloat>

namespace pointops {
namespace {

constexpr int kLargestBasis = 1024;
constexpr int64_t kMostCoefficients = 1 << 22;  // of a layer; each thread holds two such
// z + relu(-z) cancels with an error in proportion to z, so an on unit's deviation may be only so
// many times the largest output of its layer for the same point. Each counts times its gain.
constexpr float kMostCancelled = 64;
// Smaller clouds have too few groups to share among threads, and their groups span too much.
constexpr int64_t kFewestGroups = 8;
// The bookkeeping for one unit, in multiply-adds: in each tile where it is examined, and for a
// group. Copying one weight into a coefficient row costs a vector's worth.
constexpr float kTileOverhead = 8 * kTilePoints, kGroupOverhead = 800, kCopy = 16;

float dot(const float* a, const float* b, int padded_count) {
  Floats sums(0.f);
  for (int i = 0; i < padded_count; i += Floats::kLanes)
    sums = multiply_add(Floats::load(a + i), Floats::load(b + i), sums);
  return sum_of_lanes(sums);
}

// Multiply-adds a point, if a share `live` of each hidden layer is not zero in a tile.
float dense_cost(const Stack& stack, float live, float last_share) {
  float cost = 0;
  for (int index = 0; index < stack.depth(); ++index) {
    const Layer layer = stack.layer(index, 0);
    cost += float(layer.outputs) * layer.inputs * (index ? live : 1) *
            (index + 1 < stack.depth() ? 1 : last_share);
  }
  return cost;
}

int64_t hidden_units(const Stack& stack) {
  int64_t count = 0;
  for (int index = 1; index < stack.depth(); ++index) count += stack.layer(index, 0).inputs;
  return count;
}

int basis_capacity(const Stack& stack) {
  const int64_t all = stack.layer(0, 0).inputs + 1 + hidden_units(stack);
  return int(std::min<int64_t>(padded_width(all), kLargestBasis));
}

// The largest weight of each input.
std::vector<float> input_gains(const Layer& layer) {
  std::vector<float> gains(layer.inputs);
  for (int unit = 0; unit < layer.outputs; ++unit) {
    for (int i = 0; i < layer.inputs; ++i) gains[i] = larger(abs(layer.row(unit)[i]), gains[i]);
  }
  return gains;
}

}  // namespace

bool Collapse::may_pay(const Stack& stack, const ListedRows& listed, LastShares last_shares) {
  constexpr float kLeastGain = 8;  // for a group in which no unit deviates
  const int inputs = stack.layer(0, 0).inputs;
  const bool has_few_inputs = inputs < kTilePoints;  // with the constant, one panel
  return stack.depth() > 1 && listed.tiles() >= kFewestGroups * kGroupTiles && has_few_inputs &&
         dense_cost(stack, 1, 1) >= kFewestWeightsToGroup &&
         stack.widest() * basis_capacity(stack) <= kMostCoefficients &&
         dense_cost(stack, 1, last_shares.dense) > kLeastGain * hidden_units(stack) * (inputs + 1);
}

Collapse::Collapse(const Stack& stack, int64_t cloud, LastShares last_shares)
    : stack_(stack),
      cloud_(cloud),
      last_shares_(last_shares),
      capacity_(basis_capacity(stack)),
      storage_(kGroupTiles, capacity_ + 1),  // an odd stride spreads tiles over the cache
      panel_(1, stack.widest_input()),
      ranges_(capacity_),
      screen_(stack.widest_input()),
      means_(capacity_),
      centers_(capacity_),
      radii_(capacity_),
      coefficients_(stack.widest() * capacity_),
      spare_(stack.widest() * capacity_) {
  for (int next = 1; next < stack.depth(); ++next)
    gains_.push_back(input_gains(stack.layer(next, cloud)));
}

bool Collapse::run_hidden(const float* x, const ListedRows& listed, int64_t group) {
  load(stack_.layer(0, cloud_), x, listed, group);
  for (int next = 1; next < stack_.depth(); ++next) {
    Shares shares;
    if (!summarize()) return false;
    assume_signs();
    if (!bound_units() || !find_deviations(gains_[next - 1].data(), shares) || !pays(next, shares))
      return false;
    compose(stack_.layer(next, cloud_), next + 1 < stack_.depth());
  }
  return summarize() && bound_units();
}

void Collapse::load(const Layer& first, const float* x, const ListedRows& listed, int64_t group) {
  count_ = int(std::min<int64_t>(kGroupTiles, listed.tiles() - group * kGroupTiles));
  one_ = first.inputs, basis_ = one_ + 1;
  TileRow ones;
  std::fill_n(ones.vectors, kTileVectors, Floats(1.f));
  ranges_.clear(), deviating_.clear();
  for (int i = 0; i < count_; ++i) {
    tiles_[i] = listed.tile(group * kGroupTiles + i, storage_[i]);
    for (int lane = 0; lane < tiles_[i].count; ++lane)
      __builtin_prefetch(tiles_[i].address(x, first.inputs, lane), 0, 2);
  }
  for (int i = 0; i < count_; ++i) {
    load_points(x, first.inputs, tiles_[i], tiles_[i].tile);
    tiles_[i].tile.append(one_, ones);
    ranges_.cover(i, tiles_[i].tile);
  }
  layer_ = {coefficients_.data(), nullptr, int(padded_width(basis_)), first.outputs};
  std::fill_n(coefficients_.data(), int64_t(layer_.outputs) * layer_.inputs, 0.f);
  for (int64_t unit = 0; unit < first.outputs; ++unit) {
    float* row = &coefficients_[unit * layer_.inputs];
    std::copy_n(first.row(unit), first.inputs, row);
    row[one_] = first.bias[unit];
  }
}

// False if some value is not finite.
bool Collapse::summarize() {
  for (float* values : {means_.data(), centers_.data(), radii_.data()})
    std::fill_n(values, layer_.inputs, 0.f);
  const Tile centers = ranges_.centers(), radii = ranges_.radii();
  Floats check(0.f);
  for (int slot = 0; slot < centers.live; ++slot) {
    Floats sums(0.f), lows(INFINITY), highs(-INFINITY);
    for (int v = 0; v < kTileVectors; ++v) {
      const Floats center = centers.rows[slot].vectors[v], radius = radii.rows[slot].vectors[v];
      sums = sums + center, check = check + radius;
      lows = smaller(lows, center - radius), highs = larger(highs, center + radius);
    }
    const float low = smallest_lane(lows), high = largest_lane(highs);
    const int place = centers.live_units[slot];
    means_[place] = sum_of_lanes(sums) / count_;
    centers_[place] = 0.5f * low + 0.5f * high, radii_[place] = ranges_.radius(low, high);
  }
  return is_finite(sum_of_lanes(check));
}

// Afterwards a unit deviates where its row gives a positive value.
void Collapse::assume_signs() {
  on_.resize(layer_.outputs);
  int on = 0;
  for (int unit = 0; unit < layer_.outputs; ++unit) {
    float* row = &coefficients_[int64_t(unit) * layer_.inputs];
    const float at_mean = dot(row, means_.data(), layer_.inputs);
    const Floats sign(1 - 2 * float(at_mean > 0));
    for (int i = 0; i < layer_.inputs; i += Floats::kLanes)
      (Floats::load(row + i) * sign).store(row + i);
    on_[on] = unit, on += at_mean > 0;
  }
  on_.resize(on);
}

// False if a bound is not finite.
bool Collapse::bound_units() {
  bounds_.resize(layer_.outputs);
  float check = 0;
  for (int unit = 0; unit < layer_.outputs; ++unit) {
    Floats sums(0.f), spans(0.f);
    for (int i = 0; i < layer_.inputs; i += Floats::kLanes) {
      const Floats weights = Floats::load(layer_.row(unit) + i);
      sums = multiply_add(weights, Floats::load(&centers_[i]), sums);
      spans = multiply_add(abs(weights), Floats::load(&radii_[i]), spans);
    }
    check += bounds_[unit] = sum_of_lanes(sums + spans);
  }
  return is_finite(check);
}

// Extends the basis by this layer's deviations. False if it has no room for them, or they would
// cost some point its precision.
bool Collapse::find_deviations(const float* gains, Shares& shares) {
  const auto above_zero = [](int) { return FLT_TRUE_MIN; };
  const Units suspects = reaching(above_zero);
  screen_.bound(ranges_, layer_, suspects, above_zero);
  place_in_basis_.assign(layer_.outputs, -1);
  deviating_.clear();
  const bool must_check = may_cancel(gains);
  int64_t examined = 0, deviations = 0;
  for (int i = 0; i < count_; ++i) {
    const Units units = screen_.candidates(i);
    const Tile known = tiles_[i].tile;
    if (known.live + units.count > capacity_) return false;
    Tile grown = known;
    const auto keep_positive = [&](int j, const TileRow& sums) {
      TileRow row;
      for (int v = 0; v < kTileVectors; ++v) row.vectors[v] = larger(Floats(0.f), sums.vectors[v]);
      grown.append(units[j], row);
    };
    multiply(known, units.count, [&](int j) { return layer_.row(units[j]); }, keep_positive);
    if (must_check && cancels(known, grown, gains)) return false;
    for (int j = known.live; j < grown.live; ++j) {  // from units to their places in the basis
      int32_t& place = place_in_basis_[grown.live_units[j]];
      if (place < 0) {
        if (basis_ == capacity_) return false;
        place = basis_++;
        deviating_.push_back(grown.live_units[j]);
      }
      grown.live_units[j] = place;
    }
    ranges_.cover(i, grown, known.live);
    tiles_[i].tile = grown;
    examined += units.count, deviations += grown.live - known.live;
  }
  const float units = layer_.outputs, pairs = units * count_;
  shares = {on_.size() / units, suspects.count / units, examined / pairs, deviations / pairs,
            deviating_.size() / units};
  return true;
}

// False if the group's bounds show that `cancels` holds for none of its tiles.
bool Collapse::may_cancel(const float* gains) const {
  float cancelled = 0, passed = 0;
  for (const int unit : on_) {
    cancelled = larger(cancelled, bounds_[unit] * gains[unit]);
    passed = larger(passed, -bounds_[unit] * gains[unit]);
  }
  return cancelled > kMostCancelled * passed;
}

// Whether an on unit's deviation dwarfs all that the layer passes on for that same point. `grown`
// is `known` and then the tile's deviations, numbered by unit.
bool Collapse::cancels(const Tile& known, const Tile& grown, const float* gains) const {
  const auto raise = [](TileRow& largest, const TileRow& values, float gain) {
    for (int v = 0; v < kTileVectors; ++v)
      largest.vectors[v] = larger(largest.vectors[v], values.vectors[v] * Floats(gain));
  };
  TileRow cancelled{}, passed{};
  for (int j = known.live; j < grown.live; ++j) {
    const int unit = grown.live_units[j];
    const bool is_on = std::binary_search(on_.begin(), on_.end(), unit);
    raise(is_on ? cancelled : passed, grown.rows[j], gains[unit]);
  }
  const auto is_dwarfed = [&] {
    for (int v = 0; v < kTileVectors; ++v) {
      if (any(cancelled.vectors[v] > Floats(kMostCancelled) * passed.vectors[v])) return true;
    }
    return false;
  };
  // The first few on units nearly always settle it.
  for (int first = 0; first < int(on_.size()) && is_dwarfed(); first += kBlockUnits) {
    const Units units{&on_[first], std::min(kBlockUnits, int(on_.size()) - first)};
    multiply(
        known, units.count, [&](int j) { return layer_.row(units[j]); },
        [&](int j, const TileRow& negated) { raise(passed, negated, -gains[units[j]]); });
  }
  return is_dwarfed();
}

// Whether finishing costs less than starting again densely, if later layers behave like this one.
bool Collapse::pays(int next, const Shares& shares) const {
  float basis = basis_, composed = basis_ - int(deviating_.size()), live = 0, cost = 0;
  for (int i = 0; i < count_; ++i) live += float(tiles_[i].tile.live) / count_;
  for (int index = next; index < stack_.depth(); ++index) {
    const Layer layer = stack_.layer(index, 0);
    const bool is_last = index + 1 == stack_.depth();
    const float composing =
        layer.inputs * (shares.on * padded_width(int64_t(composed)) + shares.deviating * kCopy);
    const float bounding = shares.suspect * 2 * basis * kTilePoints;
    const float examining = (is_last ? last_shares_.collapsed : shares.examined_in_tile) *
                            (live * kTilePoints + kTileOverhead) * count_;
    cost += layer.outputs * (composing + bounding + examining + kGroupOverhead);
    if (is_last) break;
    composed = basis, basis += shares.deviating * layer.outputs;
    live += shares.deviating_in_tile * layer.outputs;
  }
  // Off units that deviate in a tile are live there; on units that do may be dead.
  const float dense_live = std::min(shares.on + shares.deviating_in_tile / 4, 1.f);
  return basis <= capacity_ &&
         cost < dense_cost(stack_, dense_live, last_shares_.dense) * count_ * kTilePoints;
}

// The next layer's rows: the units that are on contribute their own rows, and each deviation gets
// the weight of its unit.
void Collapse::compose(const Layer& next, bool with_bias) {
  const int64_t width = padded_width(basis_), known = basis_ - int(deviating_.size());
  for (int64_t first = 0; first < width; first += kTilePoints) {
    Tile panel = panel_[0];
    for (int i = 0; first < known && i < int(on_.size()); ++i) {
      const TileRow negated = Columns{first, kTilePoints}.load(layer_.row(on_[i]));
      for (int v = 0; v < kTileVectors; ++v) panel.rows[i].vectors[v] = -negated.vectors[v];
      panel.live_units[panel.live++] = on_[i];
    }
    const auto store = [&](int unit, const TileRow& sums) {
      Columns{first, kTilePoints}.store(sums, &spare_[unit * width]);
    };
    multiply(panel, next.outputs, [&](int unit) { return next.row(unit); }, store);
  }
  for (int64_t unit = 0; unit < next.outputs; ++unit) {
    float* row = &spare_[unit * width];
    const float* weights = next.row(unit);
    for (size_t i = 0; i < deviating_.size(); ++i) row[known + i] = weights[deviating_[i]];
    if (with_bias) row[one_] += next.bias[unit];
  }
  std::swap(coefficients_, spare_);
  layer_ = {coefficients_.data(), next.bias, int(width), next.outputs};
}

}  // namespace pointops
