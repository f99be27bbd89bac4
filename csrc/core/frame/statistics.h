// Samples of a frame and their order statistics, for a team. As in models/base/statistics.py.
//
// A quantile is found by bisection on a float's bits, with one count over the sample for each bit.
// That needs no sort, and is all vector work.
#pragma once

#include "core/functions.h"

namespace pointops {

constexpr int kSamples = 8192;

// A flag for each pixel, in words of 32, with each row starting a word.
struct FlagPlane {
  uint32_t* words;
  int64_t height, width;

  POINTOPS_INLINE int64_t row_words() const { return (width + 31) / 32; }
  POINTOPS_INLINE int64_t size() const { return height * row_words(); }
  POINTOPS_DEVICE Flags at(const Span& span) const {
    return span.flags(words + span.y * row_words());
  }
  POINTOPS_DEVICE void set(const Span& span, Flags flags) const {
    span.set_flags(flags, words + span.y * row_words());
  }
};

// The part of `count` things that falls to a member.
struct Share {
  int32_t begin, end;

  POINTOPS_DEVICE Share(const Team& team, int64_t count)
      : begin(int32_t(count * team.index / team.size)),
        end(int32_t(count * (team.index + 1) / team.size)) {}
};

template <class T>
POINTOPS_DEVICE T team_sum(const Team& team, T value) {
  return team.reduce(value, [](T a, T b) { return a + b; });
}

template <class T>
POINTOPS_DEVICE T team_min(const Team& team, T value) {
  return team.reduce(value, [](T a, T b) { return smaller(a, b); });
}

POINTOPS_DEVICE int place_of_set_bit(uint32_t word, int rank) {
  int place = 0;
  for (int half = 16; half > 0; half /= 2) {
    const int below = count_bits(word >> place & ((1u << half) - 1));
    const int is_above = -int(rank >= below);
    place += half & is_above, rank -= below & is_above;
  }
  return place;
}

// Puts in `pixels` kSamples of those that are flagged, evenly spread, and returns how many are.
// With none, it is the last pixel. `before` is scratch with an entry for each word, and one more.
POINTOPS_DEVICE int32_t draw(const Team& team, const FlagPlane& flags, int32_t* before,
                             int32_t* pixels) {
  team.barrier();
  const Share words(team, flags.size());
  int32_t own = 0;
  for (int32_t i = words.begin; i < words.end; ++i) own += count_bits(flags.words[i]);
  const int32_t total = team_sum(team, own);
  int32_t running = team.sum_before(own);
  for (int32_t i = words.begin; i < words.end; ++i) {
    before[i] = running, running += count_bits(flags.words[i]);
  }
  if (team.index == 0) before[flags.size()] = total;
  team.barrier();

  const Share samples(team, kSamples);
  const int32_t last = int32_t(flags.height * flags.width - 1), row_words = flags.row_words();
  for (int32_t i = samples.begin, word = 0; i < samples.end; ++i) {
    const double turns = i * 0.6180339887;
    const int32_t rank = int32_t((i + (turns - int32_t(turns))) / kSamples * total);
    if (total == 0 || total > last) {
      pixels[i] = total ? rank : last;
      continue;
    }
    for (int32_t step = 1; before[word + 1] <= rank;) {  // gallops to the word that holds it
      const bool is_short = word + step < flags.size() && before[word + step] <= rank;
      word += is_short ? step : 0, step = is_short ? 2 * step : step / 2;
    }
    const int32_t y = word / row_words, x = 32 * (word - y * row_words);
    pixels[i] =
        y * int32_t(flags.width) + x + place_of_set_bit(flags.words[word], rank - before[word]);
  }
  team.barrier();
  return total;
}

// Values of a sample, of which NaN ones do not count. A member reads only those that it wrote.
struct Values {
  Team team;
  float* data;
  int size = kSamples;

  template <class ValueOf>
  POINTOPS_DEVICE const Values& fill(ValueOf value_of) const {
    team.for_spans(size, [&](const Span& span) { span.store(value_of(span), data + span.x); });
    return *this;
  }

  POINTOPS_DEVICE Lanes at(const Span& span) const { return span.load(data + span.x); }

  template <class Term>
  POINTOPS_DEVICE float sum(Term term) const {
    Lanes even(0.f), odd(0.f);  // two chains of additions
    team.for_spans(size / 2, [&](const Span& span) {
      even = even + term(at(span)), odd = odd + term(span.load(data + size / 2 + span.x));
    });
    return team_sum(team, sum_of_lanes(even + odd));
  }

  template <class Test>
  POINTOPS_DEVICE int count(Test test) const {
    return int(sum([&](Lanes value) { return select(test(value), Lanes(1.f), Lanes(0.f)); }));
  }

  // Infinite if there is none.
  POINTOPS_DEVICE float least_above(float level) const {
    return least(1, [=](Lanes v) { return v > level; });
  }
  POINTOPS_DEVICE float largest_up_to(float level) const {
    return -least(-1, [=](Lanes v) { return v <= level; });
  }

  POINTOPS_DEVICE float of_rank(int rank) const {
    uint32_t key = 0;  // the highest that has at most `rank` values below it
    for (uint32_t bit = 1u << 31; bit; bit >>= 1) {
      const float level = from_sortable(key | bit);
      const bool is_too_high = (key | bit) > sortable(INFINITY);
      if (!is_too_high && count([=](Lanes v) { return v < level; }) <= rank) key |= bit;
    }
    return from_sortable(key);
  }

  POINTOPS_DEVICE float median() const {
    const int known = count([](Lanes v) { return v == v; });
    return known ? of_rank((known - 1) / 2) : NAN;
  }

  POINTOPS_DEVICE float trimmed_mean(double low, double high) const {
    const int begin = int(low * size), end = int(high * size);
    const float bottom = begin ? of_rank(begin) : least_above(-INFINITY), top = of_rank(end - 1);
    const float total = sum([=](Lanes v) { return clamped(v, bottom, top) - bottom; });
    return bottom + (total - (size - end) * (top - bottom)) / (end - begin);
  }

  // Of greys, without the highlights.
  POINTOPS_DEVICE float brightness() const {
    const float trimmed = trimmed_mean(0, 0.95), top = of_rank(int(0.95 * size) - 1);
    return larger(top > 0 ? trimmed : sum([](Lanes v) { return v; }) / size, 1e-30f);
  }

 private:
  template <class Test>
  POINTOPS_DEVICE float least(float sign, Test test) const {
    Lanes best(INFINITY);
    team.for_spans(size, [&](const Span& span) {
      best = smaller(best, select(test(at(span)), sign * at(span), Lanes(INFINITY)));
    });
    return team_min(team, smallest_lane(best));
  }
};

}  // namespace pointops
