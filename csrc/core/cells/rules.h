// A look is log grey and two hues, and a rule gives albedo's look from a point's own. As
// models/networks/surface/rules.py. V is a float or Lanes.
#pragma once

#include "core/functions.h"

namespace pointops {

constexpr int kRule = 12, kFields = kRule + 3;  // a rule, and the direction of the light
constexpr float kDark = 0.004f, kGrey = 0.4f;

template <class V>
POINTOPS_INLINE Xyz<V> look_of(const Xyz<V>& color) {
  const Xyz<V> lifted = each(color, [](V v) { return positive_part(v) + kDark; });
  return {log_of(total_of(lifted) * (1 / (3 * kGrey))), log_of(lifted.x / lifted.z),
          log_of(lifted.y * lifted.y / (lifted.x * lifted.z))};
}

template <class V>
POINTOPS_INLINE Xyz<V> color_of(const Xyz<V>& any_look) {
  const Xyz<V> look = each(any_look, [](V v) { return clamped(v, -12, 12); });
  const V red = exp_of(0.5f * look.y);
  const Xyz<V> shares{red, exp_of(0.5f * look.z), 1.f / red};
  return shares * (3 * kGrey * exp_of(look.x) / total_of(shares));
}

template <class V>
struct Split {
  Xyz<V> albedo, shading;  // their product is the colour

  // field(i) gives the rule's values: an offset, and a slope for each part of the look.
  template <class Field>
  POINTOPS_INLINE Split(Field field, const Xyz<V>& color) {
    const auto triple = [&](int i) { return Xyz<V>{field(i), field(i + 1), field(i + 2)}; };
    const Xyz<V> look = look_of(color);
    albedo = color_of(triple(0) + triple(3) * look.x + triple(6) * look.y + triple(9) * look.z);
    const V strongest = largest_of(albedo), per_strongest = 1.f / strongest;
    const V per_total = 1.f / total_of(albedo),
            darkness = positive_part(1.f - strongest * (1 / 0.08f));
    const auto settle = [&](V value, V& paint, V& light) {
      const V lack = squared(squared(squared(1.f - paint * per_strongest)));
      const V least = (lack * total_of(color) + 3 * kDark * darkness) * per_total;
      const auto is_raised = least * paint > value;
      const V quotient = value / select(is_raised, least, paint);
      light = select(is_raised, least, quotient), paint = select(is_raised, quotient, paint);
    };
    settle(color.x, albedo.x, shading.x), settle(color.y, albedo.y, shading.y);
    settle(color.z, albedo.z, shading.z);
  }
};

}  // namespace pointops
