// Orders a cloud's rows so that each tile holds similar ones: a k-d split at the median of the most
// spread column, on the boundaries of groups and then of tiles. The order changes only the speed
// and the rounding of the layers that use it.
#include "cpu/parallel.h"
#include "cpu/tile.h"
#include "kernel.h"

namespace pointops {
namespace {

// A word holds a row in its low half and, in its high half, that row's value in the column being
// split. Words are therefore all different, and ties cannot slow the selection.
struct Span {
  uint64_t* words;
  int64_t count;
};

// Moves the `rank` smallest words to the front: quickselect with a branch-free partition.
void select_smallest(Span span, int64_t rank) {
  constexpr int kUnluckyRounds = 48;  // after these, the library's bounded algorithm takes over
  for (int round = 0; rank > 0 && rank < span.count; ++round) {
    uint64_t* words = span.words;
    if (round == kUnluckyRounds || span.count < 4)
      return std::nth_element(words, words + rank, words + span.count);
    const uint64_t a = words[span.count / 4], b = words[span.count / 2],
                   c = words[3 * span.count / 4];
    const uint64_t pivot = std::max(std::min(a, b), std::min(std::max(a, b), c));
    int64_t below = 0;
    for (int64_t i = 0; i < span.count; ++i) {
      const uint64_t word = words[i];
      words[i] = words[below], words[below] = word;
      below += word < pivot;
    }
    if (rank <= below) {
      span.count = below;
    } else {
      span = {words + below, span.count - below};
      rank -= below;
    }
  }
}

class Splitter {
 public:
  Splitter(const float* x, int64_t columns) : x_(x), columns_(columns) {}

  std::array<Span, 2> split(Span span) const {
    const float* column = x_ + most_spread_column(span);
    for (int64_t i = 0; i < span.count; ++i) {
      const uint32_t row = uint32_t(span.words[i]);
      span.words[i] = uint64_t(sortable(column[row * columns_])) << 32 | row;
    }
    constexpr int kGroupPoints = kGroupTiles * kTilePoints;
    const int64_t unit = span.count > kGroupPoints ? kGroupPoints : kTilePoints;
    const int64_t half = ceil_div(span.count, 2 * unit) * unit;
    select_smallest(span, half);
    return {{{span.words, half}, {span.words + half, span.count - half}}};
  }

  void split_fully(Span span) const {
    if (span.count <= kTilePoints) return;
    for (const Span& half : split(span)) split_fully(half);
  }

 private:
  int64_t most_spread_column(Span span) const {
    constexpr int kSamples = 16;
    const float* rows[kSamples];
    for (int i = 0; i < kSamples; ++i) {
      rows[i] = x_ + uint32_t(span.words[(2 * i + 1) * span.count / (2 * kSamples)]) * columns_;
    }
    int64_t best = 0;
    float best_spread = 0;
    for (int64_t column = 0; column < columns_; ++column) {
      float sum = 0, squares = 0;
      for (const float* row : rows) {
        const float offset = row[column] - rows[0][column];
        sum += offset, squares += offset * offset;
      }
      const float spread = kSamples * squares - sum * sum;
      if (spread > best_spread) best = column, best_spread = spread;
    }
    return best;
  }

  const float* x_;
  int64_t columns_;
};

void sort_by_similarity(int threads, const Splitter& splitter, int32_t* rows, int64_t count) {
  const Buffer<uint64_t> words(count);
  std::copy_n(rows, count, words.data());
  std::vector<Span> spans{{words.data(), count}};
  while (int64_t(spans.size()) < threads && spans.back().count > 16 * kTilePoints) {
    std::vector<Span> halves(2 * spans.size());
    parallel_for(threads, spans.size(), [&](int64_t i) {
      std::copy_n(splitter.split(spans[i]).begin(), 2, &halves[2 * i]);
    });
    spans = std::move(halves);
  }
  parallel_for(threads, spans.size(), [&](int64_t i) { splitter.split_fully(spans[i]); });
  for (int64_t i = 0; i < count; ++i) rows[i] = int32_t(words[i]);
}

}  // namespace

// order (B, N) int32 lists each cloud's unmasked rows, counted from the cloud's first, then -1s.
// For a stack with enough `weights`, similar rows come next to each other. x is float32; mask (B,
// N) or None.
void group_rows(const Context& context, const Tensor& x, const Tensor& offsets, const Tensor& mask,
                int64_t weights, const Tensor& order) {
  const Clouds clouds = clouds_of(x, offsets);
  const bool* present = mask.as<bool>();
  parallel_clouds(context.threads, clouds, [&](int64_t cloud, int threads) {
    const int64_t first = clouds.begin(cloud), size = clouds.size(cloud);
    int32_t* rows = order.as<int32_t>() + first;
    int64_t count = 0;
    for (int32_t row = 0; row < size; ++row) {
      rows[count] = row;
      count += !present || present[first + row];
    }
    std::fill(rows + count, rows + size, -1);
    if (weights >= kFewestWeightsToGroup) {
      sort_by_similarity(threads, Splitter(x.as<float>() + first * x.size(2), x.size(2)), rows,
                         count);
    }
  });
}
POINTOPS_BIND(group_rows);

}  // namespace pointops
