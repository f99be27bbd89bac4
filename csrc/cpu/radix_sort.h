// A stable, threaded sort of 64-bit words by a Morton code in their high half.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "core/morton.h"
#include "cpu/parallel.h"

namespace pointops {

// The words end up in `sorted`, and `words` is overwritten. Their low halves must ascend.
inline void sort_by_code(int threads, uint64_t* words, int64_t count, uint64_t* sorted) {
  constexpr int kDigits = 1 << kMortonAxisBits;
  constexpr int64_t kFewWords =
      96;  // below this, clearing the histograms costs more than comparing
  if (count < kFewWords) {
    std::sort(sorted, std::copy_n(words, count, sorted));
    return;
  }
  const Parts parts(threads, count, kElementGrain);
  std::vector<std::array<uint32_t, kDigits>> positions(parts.count);
  for (int pass = 0; pass < 3; ++pass, std::swap(words, sorted)) {
    const int shift = 32 + pass * kMortonAxisBits;
    parallel_parts(threads, parts, [&, shift, words](int64_t part, int64_t begin, int64_t end) {
      auto& histogram = positions[part];
      histogram.fill(0);
      for (int64_t i = begin; i < end; ++i) ++histogram[words[i] >> shift & (kDigits - 1)];
    });
    uint32_t total = 0;
    for (int digit = 0; digit < kDigits; ++digit) {
      for (auto& position : positions) total += std::exchange(position[digit], total);
    }
    parallel_parts(threads, parts, [=, &positions](int64_t part, int64_t begin, int64_t end) {
      auto& position = positions[part];
      for (int64_t i = begin; i < end; ++i) {
        sorted[position[words[i] >> shift & (kDigits - 1)]++] = words[i];
      }
    });
  }
}

}  // namespace pointops
