// Scalar helpers that the C++ and CUDA compilers both read.
//
// Everything is built without floating-point contraction, so an expression in core/ rounds the same way on
// every device. Only Lanes::multiply_add may fuse.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#define KL_INLINE __host__ __device__ __forceinline__
#else
#define KL_INLINE inline __attribute__((always_inline))
#endif

#ifdef __CUDA_ARCH__
#define KL_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define KL_UNROLL
#else
#define KL_UNROLL _Pragma("GCC unroll 16")
#endif

namespace kinelens {

template <class To, class From>
KL_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Both return `b` on a tie or a NaN. They take scalars and CPU vectors alike.
template <class V>
KL_INLINE V larger(V a, V b) {
  return a > b ? a : b;
}
template <class V>
KL_INLINE V smaller(V a, V b) {
  return a < b ? a : b;
}

template <class T>
KL_INLINE T clamped(T value, T low, T high) {
  return smaller(larger(value, low), high);
}

template <class T>
KL_INLINE constexpr T divide_up(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

// The first of [begin, end) for which is_before is false. It must be true for a prefix only.
template <class IsBefore>
KL_INLINE int32_t bisect(int32_t begin, int32_t end, IsBefore is_before) {
  while (begin < end) {
    const int32_t middle = begin + (end - begin) / 2;
    if (is_before(middle)) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

// What the arithmetic needs to know of a value type. cpu/simd.h adds the vector types.
template <class V>
struct Lanes;

template <>
struct Lanes<float> {
  using Scalar = float;
  using Bits = uint32_t;
  static KL_INLINE float multiply_add(float a, float b, float c) {
#if defined(__CUDA_ARCH__) || defined(__FP_FAST_FMAF)
    return fmaf(a, b, c);
#else
    return a * b + c;
#endif
  }
};

template <>
struct Lanes<double> {
  using Scalar = double;
  using Bits = uint64_t;
};

// `value` in every lane.
template <class V>
KL_INLINE V splat(typename Lanes<V>::Scalar value) {
  return value - V{};
}

// An IEEE binary16 value. It is only stored; arithmetic is done in float.
struct Half {
  uint16_t bits;
};

KL_INLINE float widen(float value) { return value; }

KL_INLINE float widen(Half value) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(value.bits));
#else
  const uint32_t sign = uint32_t(value.bits & 0x8000) << 16;
  const uint32_t magnitude = value.bits & 0x7fff;
  if (magnitude >= 0x7c00) return bit_cast<float>(sign | 0x7f800000 | magnitude << 13);
  if (magnitude >= 0x0400) return bit_cast<float>(sign | ((magnitude << 13) + (112u << 23)));
  return bit_cast<float>(sign | bit_cast<uint32_t>(float(magnitude) * 0x1p-24f));
#endif
}

KL_INLINE void narrow(float value, float& to) { to = value; }

// Rounds to nearest, ties to even.
KL_INLINE void narrow(float value, Half& to) {
#ifdef __CUDA_ARCH__
  to.bits = __half_as_ushort(__float2half_rn(value));
#else
  const uint32_t bits = bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffff;
  uint32_t result;
  if (magnitude >= 143u << 23) {
    result = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
  } else if (magnitude >= 113u << 23) {
    result = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  } else {
    // Floats near 0.5 are spaced like subnormal halves, so the addition does the rounding.
    result = bit_cast<uint32_t>(fabsf(value) + 0.5f) - bit_cast<uint32_t>(0.5f);
  }
  to.bits = uint16_t(result | (bits >> 16 & 0x8000));
#endif
}

// The half-open range [begin, end).
struct Span {
  int32_t begin, end;
  KL_INLINE int32_t size() const { return end - begin; }
  KL_INLINE bool empty() const { return end <= begin; }
};

}  // namespace kinelens
