// The channels of one pixel that are reduced together, in registers.
#pragma once

#include "core/portable.h"

namespace kinelens {

// `Count` floats or CPU vectors.
template <class V, int Count>
struct Pack {
  using Value = V;
  static constexpr int kCount = Count;
  V values[Count];

  static KL_INLINE Pack filled(float value) {
    Pack pack;
    KL_UNROLL
    for (int i = 0; i < Count; ++i) pack.values[i] = splat<V>(value);
    return pack;
  }

  // Skips NaN, and keeps the earlier of -0 and +0, as torchvision does.
  KL_INLINE void keep_larger(const Pack& other) {
    KL_UNROLL
    for (int i = 0; i < Count; ++i) values[i] = larger(other.values[i], values[i]);
  }

  KL_INLINE void add_scaled(const Pack& other, float weight) {
    const V weights = splat<V>(weight);
    KL_UNROLL
    for (int i = 0; i < Count; ++i) values[i] = Lanes<V>::multiply_add(other.values[i], weights, values[i]);
  }
};

}  // namespace kinelens
