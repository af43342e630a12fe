// Vectors of the widest kind that this translation unit is compiled for. The compiler's vector extension does
// most of the work; intrinsics cover the few operations that it cannot express.
#pragma once

#include <type_traits>
#include <utility>

#include "core/portable.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace kinelens {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kVectorRegisters = 32;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32, kVectorRegisters = 16;
#elif defined(__aarch64__)
constexpr int kVectorBytes = 16, kVectorRegisters = 32;
#else
constexpr int kVectorBytes = 16, kVectorRegisters = 16;
#endif

template <class T, int Bytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Bytes)));
};
template <class T>
using Vector = typename VectorOf<T, kVectorBytes>::Type;
using Quad = VectorOf<float, 16>::Type;

template <class V>
struct Lanes {
  using Scalar = std::decay_t<decltype(V{}[0])>;
  using Bits = typename VectorOf<typename Lanes<Scalar>::Bits, sizeof(V)>::Type;

  static KL_INLINE V multiply_add(V a, V b, V c) {
#if defined(__AVX512F__)
    if constexpr (sizeof(V) == 64) return _mm512_fmadd_ps(a, b, c);
#endif
#if defined(__AVX2__)
    if constexpr (sizeof(V) == 32) return _mm256_fmadd_ps(a, b, c);
    if constexpr (sizeof(V) == 16) return _mm_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
  }
};

template <class V>
constexpr int kLanes = sizeof(V) / sizeof(typename Lanes<V>::Scalar);

template <class V>
KL_INLINE V load(const typename Lanes<V>::Scalar* from) {
  V value;
  memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
KL_INLINE void store(typename Lanes<V>::Scalar* to, V value) {
  memcpy(to, &value, sizeof value);
}

template <class V>
KL_INLINE V load(const Half* from) {
  [[maybe_unused]] const void* bytes = from;
  if constexpr (sizeof(V) == 4) {
#if defined(__AVX2__)
    return _cvtsh_ss(from->bits);
#elif defined(__aarch64__)
    return bit_cast<__fp16>(from->bits);
#else
    return widen(*from);
#endif
  } else {
#if defined(__AVX512F__)
    if constexpr (sizeof(V) == 64) {
      return _mm512_maskz_cvtph_ps(0xffff, _mm256_loadu_si256(static_cast<const __m256i*>(bytes)));
    }
#endif
#if defined(__AVX2__)
    if constexpr (sizeof(V) == 32)
      return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(bytes)));
    if constexpr (sizeof(V) == 16) return _mm_cvtph_ps(_mm_loadu_si64(bytes));
#elif defined(__aarch64__)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(&from->bits)));
#else
    return V{widen(from[0]), widen(from[1]), widen(from[2]), widen(from[3])};
#endif
  }
}

template <class V>
KL_INLINE void store(Half* to, V value) {
  [[maybe_unused]] void* bytes = to;
  if constexpr (sizeof(V) == 4) {
    narrow(value, *to);
  } else {
#if defined(__AVX512F__)
    if constexpr (sizeof(V) == 64) {
      _mm256_storeu_si256(static_cast<__m256i*>(bytes), _mm512_maskz_cvtps_ph(0xffff, value, 0));
    }
#endif
#if defined(__AVX2__)
    if constexpr (sizeof(V) == 32) _mm_storeu_si128(static_cast<__m128i*>(bytes), _mm256_cvtps_ph(value, 0));
    if constexpr (sizeof(V) == 16) _mm_storeu_si64(bytes, _mm_cvtps_ph(value, 0));
#elif defined(__aarch64__)
    vst1_u16(&to->bits, vreinterpret_u16_f16(vcvt_f16_f32(value)));
#else
    for (int lane = 0; lane < 4; ++lane) narrow(value[lane], to[lane]);
#endif
  }
}

KL_INLINE Vector<float> load_bytes(const uint8_t* from) {
  [[maybe_unused]] const void* bytes = from;
#if defined(__AVX512F__)
  const auto levels = _mm512_maskz_cvtepu8_epi32(0xffff, _mm_loadu_si128(static_cast<const __m128i*>(bytes)));
#elif defined(__AVX2__)
  const auto levels = _mm256_cvtepu8_epi32(_mm_loadl_epi64(static_cast<const __m128i*>(bytes)));
#elif defined(__SSE2__)
  const auto levels = _mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_loadu_si32(bytes), __m128i{}), __m128i{});
#elif defined(__aarch64__)
  uint32_t four;
  memcpy(&four, from, sizeof four);
  const auto levels = vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four))));
#else
  const Vector<int32_t> levels{from[0], from[1], from[2], from[3]};
#endif
  return __builtin_convertvector(Vector<int32_t>(levels), Vector<float>);
}

// One bit for each lane in which a comparison of full vectors held.
template <class Mask>
KL_INLINE uint32_t lane_bits(Mask mask) {
  constexpr bool kNarrow = sizeof(mask[0]) == 4;
#if defined(__AVX512F__)
  return kNarrow ? _mm512_movepi32_mask(__m512i(mask)) : _mm512_movepi64_mask(__m512i(mask));
#elif defined(__AVX2__)
  return kNarrow ? _mm256_movemask_ps(__m256(mask)) : _mm256_movemask_pd(__m256d(mask));
#elif defined(__SSE2__)
  return kNarrow ? _mm_movemask_ps(__m128(mask)) : _mm_movemask_pd(__m128d(mask));
#else
  if constexpr (kNarrow) return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
  return (mask[0] & 1) | (mask[1] & 2);
#endif
}

template <class Visit>
KL_INLINE void for_each_bit(uint32_t bits, Visit&& visit) {
  for (; bits; bits &= bits - 1) visit(__builtin_ctz(bits));
}

// Lane i of the result is lane Indices[i] of `a` followed by `b`.
template <int... Indices, class V>
KL_INLINE V shuffle(V a, V b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Indices...);
#else
  return __builtin_shuffle(a, b, typename Lanes<V>::Bits{Indices...});
#endif
}

template <int Distance, class V, int... Lane>
KL_INLINE V fold_larger(V value, std::integer_sequence<int, Lane...> lanes) {
  value = larger(value, shuffle<(Lane ^ Distance)...>(value, value));
  if constexpr (Distance > 1) return fold_larger<Distance / 2>(value, lanes);
  return value;
}

template <class V>
KL_INLINE typename Lanes<V>::Scalar largest_lane(V value) {
  return fold_larger<kLanes<V> / 2>(value, std::make_integer_sequence<int, kLanes<V>>())[0];
}

// 0, 1, 2, ...
template <class V>
KL_INLINE V lane_numbers() {
  static constexpr
      typename Lanes<V>::Scalar kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<V>(kNumbers);
}

}  // namespace kinelens
