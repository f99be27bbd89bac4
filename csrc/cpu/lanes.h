// The CPU's twin of cuda/lanes.h. A kernel in core/ sees some consecutive elements as one value:
// here a vector register, and there a single float.
#pragma once

#include "core/xyz.h"
#include "cpu/grid.h"
#include "cpu/simd.h"

#ifdef __SANITIZE_ADDRESS__
#define POINTOPS_FLATTEN  // as for POINTOPS_UNROLL
#else
#define POINTOPS_FLATTEN __attribute__((flatten))
#endif

namespace pointops {

using Lanes = Vec<float>;
using Flags = IntVec<float>;

#define POINTOPS_WITH_NUMBER(op)                                               \
  POINTOPS_INLINE auto operator op(Lanes a, float b) { return a op Lanes(b); } \
  POINTOPS_INLINE auto operator op(float a, Lanes b) { return Lanes(a) op b; }
POINTOPS_WITH_NUMBER(+)
POINTOPS_WITH_NUMBER(-)
POINTOPS_WITH_NUMBER(*)
POINTOPS_WITH_NUMBER(/)
POINTOPS_WITH_NUMBER(<)
POINTOPS_WITH_NUMBER(>)
POINTOPS_WITH_NUMBER(<=)
#undef POINTOPS_WITH_NUMBER

POINTOPS_INLINE Flags operator!(Flags flags) { return ~flags; }
POINTOPS_INLINE Flags::Raw bits_of(Lanes values) { return bit_cast<Flags::Raw>(values); }
POINTOPS_INLINE Lanes of_bits(Flags::Raw bits) { return bit_cast<Lanes>(bits); }

// Up to a vector of elements of one row. Addresses are those of its first.
struct Span {
  static constexpr int kLanes = Lanes::kLanes;
  int64_t y, x, index;
  int count;

  // Its elements whose index is below `end`.
  POINTOPS_INLINE Span before(int64_t end) const {
    return {y, x, index, int(std::clamp<int64_t>(end - index, 0, count))};
  }

  POINTOPS_INLINE Lanes columns() const {
    Lanes steps;
    for (int lane = 0; lane < kLanes; ++lane) steps.raw[lane] = lane;
    return steps + float(x);
  }

  POINTOPS_INLINE Lanes load(const float* first) const { return load_first(first, count); }
  POINTOPS_INLINE void store(Lanes values, float* first) const {
    store_first(values, first, count);
  }

  // value_of(i) for each lane i.
  template <class ValueOf>
  POINTOPS_INLINE Lanes collect(ValueOf value_of) const {
    alignas(kVectorBytes) float values[kLanes] = {};
    for_lanes([&](int lane) { values[lane] = value_of(lane); });
    return Lanes::load(values);
  }

  // take(i, value) for each lane i.
  template <class Take>
  POINTOPS_INLINE void scatter(Lanes values, Take take) const {
    for_lanes([&](int lane) { take(lane, values[lane]); });
  }

  template <class T>
  POINTOPS_INLINE Xyz<Lanes> load_triples(const T* first) const {
    alignas(kVectorBytes) float values[3 * kLanes] = {};
    if (count == kLanes) {
      for (int i = 0; i < 3 * kLanes; ++i) values[i] = first[i];
    } else {
      std::copy_n(first, 3 * count, values);
    }
    const Lanes a = Lanes::load(values), b = Lanes::load(values + kLanes),
                c = Lanes::load(values + 2 * kLanes);
    return {every_third<0>(a, b, c), every_third<1>(a, b, c), every_third<2>(a, b, c)};
  }

  POINTOPS_INLINE void store_triples(const Xyz<Lanes>& values, float* first) const {
    store_first(third_of<0>(values), first, 3 * count);
    store_first(third_of<1>(values), first + kLanes, 3 * count - kLanes);
    store_first(third_of<2>(values), first + 2 * kLanes, 3 * count - 2 * kLanes);
  }

  // A row has a bit for each element, in words of 32. Those past its end are zero.
  POINTOPS_INLINE Flags flags(const uint32_t* row) const {
    Flags own;
    for (int lane = 0; lane < kLanes; ++lane) own.raw[lane] = 1 << lane;
    return (Flags(int32_t(row[x / 32] >> x % 32)) & own) != Flags(0);
  }

  POINTOPS_INLINE void set_flags(Flags flags, uint32_t* row) const {
    const uint32_t earlier = row[x / 32] & ((1u << x % 32) - 1);
    row[x / 32] = earlier | (lane_bits(flags) & ((1u << count) - 1)) << x % 32;
  }

 private:
  template <class Body>
  POINTOPS_INLINE void for_lanes(Body body) const {
    if (count == kLanes) {
      for (int lane = 0; lane < kLanes; ++lane) body(lane);
    } else {
      for (int lane = 0; lane < count; ++lane) body(lane);
    }
  }

  // A shuffle takes two vectors, so a third one's lanes come in a second step.
  template <class Source, int Step>
  struct OfThree {
    static constexpr int of(int lane) {
      const int source = Source::of(lane);
      if (Step == 0) return source % (2 * kLanes);
      return source < 2 * kLanes ? lane : source - kLanes;
    }
  };

  template <class Source>
  POINTOPS_INLINE static Lanes mixed(Lanes a, Lanes b, Lanes c) {
    return shuffled<OfThree<Source, 1>>(shuffled<OfThree<Source, 0>>(a, b), c);
  }

  template <int Axis>
  struct EveryThird {
    static constexpr int of(int lane) { return 3 * lane + Axis; }
  };

  template <int Part>
  struct ThirdOf {
    static constexpr int of(int lane) {
      return (Part * kLanes + lane) % 3 * kLanes + (Part * kLanes + lane) / 3;
    }
  };

  template <int Axis>
  POINTOPS_INLINE static Lanes every_third(Lanes a, Lanes b, Lanes c) {
    return mixed<EveryThird<Axis>>(a, b, c);
  }

  template <int Part>
  POINTOPS_INLINE static Lanes third_of(const Xyz<Lanes>& values) {
    return mixed<ThirdOf<Part>>(values.x, values.y, values.z);
  }
};

// Threads that work on one small job together. Here it is one thread.
struct Team {
  static constexpr int index = 0, size = 1;

  void barrier() const {}

  // Each tells every member the result.
  template <class T, class Combine>
  T reduce(T value, Combine) const {
    return value;
  }
  int32_t sum_before(int32_t) const { return 0; }

  // `count` is a multiple of 512.
  template <class Body>
  POINTOPS_INLINE void for_spans(int count, Body body) const {
    for (int x = 0; x < count; x += Span::kLanes) body(Span{0, x, x, Span::kLanes});
  }
};

POINTOPS_INLINE void prefetch(const void* address) { __builtin_prefetch(address); }

// Width is a power of two.
template <int Width>
POINTOPS_INLINE void add_scaled(float (&sums)[Width], const float* row, float scale) {
  typename RawVector<float, sizeof(sums)>::Type total, values;
  memcpy(&total, sums, sizeof(sums)), memcpy(&values, row, sizeof(sums));
  total += values * scale;
  memcpy(sums, &total, sizeof(sums));
}

POINTOPS_INLINE int count_bits(uint32_t bits) { return __builtin_popcount(bits); }

namespace grid {

// body(span) over `rows` rows or, if it is given, over as many as *actual says. An element's
// `cost` is that of so many cheap ones.
template <class Body>
void for_spans(const Context& context, int64_t rows, int64_t width, Body body,
               const int32_t* actual = nullptr, int64_t cost = 1) {
  parallel_rows(context.threads, actual ? *actual : rows, width * cost,
                [&](int64_t y) POINTOPS_FLATTEN {
                  const Body own = body;  // its captures can then stay in registers
                  int64_t x = 0;
                  for (; x + Span::kLanes <= width; x += Span::kLanes)
                    own(Span{y, x, y * width + x, Span::kLanes});
                  if (x < width) own(Span{y, x, y * width + x, int(width - x)});
                });
}

// body(row) for up to `rows` rows, each of which is some hundred operations.
template <class Body>
void for_rows(const Context& context, int64_t, const int32_t* actual, Body body) {
  parallel_rows(context.threads, *actual, 100, body);
}

template <class Body>
void as_team(const Context&, Body body) {
  body(Team{});
}

}  // namespace grid
}  // namespace pointops
