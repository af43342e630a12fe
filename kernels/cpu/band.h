// Resizes as many output rows at once as a vector has lanes. They are blended downwards first, which reads
// every source byte with no shuffling. Then each row becomes a lane, so blending across needs none either.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "cpu/simd.h"

namespace kinelens::cpu::KL_ISA {

using Rows = Vector<float>;
constexpr int kBandRows = kLanes<Rows>;

// Every output has the same number of taps, so that the inner loops never mispredict.
struct Filter {
  Filter(int32_t outputs, int32_t taps) : taps(taps), firsts(outputs), weights(size_t(outputs) * taps) {}

  float* weights_of(int32_t output) { return &weights[size_t(output) * taps]; }
  const float* weights_of(int32_t output) const { return &weights[size_t(output) * taps]; }

  void normalise(int32_t output) {
    float* own = weights_of(output);
    double sum = 0;
    for (int32_t tap = 0; tap < taps; ++tap) sum += own[tap];
    for (int32_t tap = 0; tap < taps; ++tap) own[tap] *= float(1 / sum);
  }

  int32_t taps;
  std::vector<int32_t> firsts;
  std::vector<float> weights;
};

class Band {
 public:
  // For `count` bytes of each source row.
  explicit Band(int64_t count)
      : count_(count), vectors_(divide_up<int64_t>(count, kBandRows)), memory_(new Rows[2 * size()]) {}

  // Past the last output row, the lanes repeat it.
  void blend_down(const uint8_t* source, int64_t stride, const Filter& down, int32_t first_row) {
    Rows* const lines = memory_.get() + size();
    for (int lane = 0; lane < kBandRows; ++lane) {
      const int32_t row = smaller(first_row + lane, int32_t(down.firsts.size()) - 1);
      blend_line(source + down.firsts[row] * stride, stride, down.weights_of(row), down.taps,
                 reinterpret_cast<float*>(lines + lane * vectors_));
    }
    for (int64_t at = 0; at < vectors_; ++at) transpose(lines + at, vectors_, &memory_[at * kBandRows]);
  }

  // One output column, from samples that lie `step` bytes apart and begin at byte `offset`.
  KL_INLINE Rows blend_across(const Filter& across, int32_t column, int64_t offset, int32_t step) const {
    const Rows* from = memory_.get() + (offset + int64_t(across.firsts[column]) * step);
    const float* weights = across.weights_of(column);
    Rows even{}, odd{};
    int32_t tap = 0;
    for (; tap + 1 < across.taps; tap += 2, from += 2 * step) {
      even = Lanes<Rows>::multiply_add(splat<Rows>(weights[tap]), from[0], even);
      odd = Lanes<Rows>::multiply_add(splat<Rows>(weights[tap + 1]), from[step], odd);
    }
    if (tap < across.taps) even = Lanes<Rows>::multiply_add(splat<Rows>(weights[tap]), from[0], even);
    return even + odd;
  }

 private:
  int64_t size() const { return vectors_ * kBandRows; }

  template <int Vectors>
  static KL_INLINE void blend_block(const uint8_t* top, int64_t stride, const float* weights, int32_t taps,
                                    float* line) {
    Rows sums[Vectors] = {};
    for (int32_t tap = 0; tap < taps; ++tap, top += stride) {
      const Rows weight = splat<Rows>(weights[tap]);
      KL_UNROLL
      for (int i = 0; i < Vectors; ++i)
        sums[i] = Lanes<Rows>::multiply_add(weight, load_bytes(top + i * kBandRows), sums[i]);
    }
    KL_UNROLL
    for (int i = 0; i < Vectors; ++i) store(line + i * kBandRows, sums[i]);
  }

  void blend_line(const uint8_t* top, int64_t stride, const float* weights, int32_t taps, float* line) const {
    constexpr int kBlock = 8;
    store(line + size() - kBandRows, Rows{});
    if (count_ < kBandRows) {
      for (int32_t tap = 0; tap < taps; ++tap)
        for (int64_t at = 0; at < count_; ++at) line[at] += weights[tap] * top[tap * stride + at];
      return;
    }
    int64_t at = 0;
    for (; at + kBlock * kBandRows <= count_; at += kBlock * kBandRows)
      blend_block<kBlock>(top + at, stride, weights, taps, line + at);
    for (; at < count_; at += kBandRows) {
      const int64_t inside = smaller(at, count_ - kBandRows);  // a last, partial step overlaps
      blend_block<1>(top + inside, stride, weights, taps, line + inside);
    }
  }

  template <int... Lane>
  static KL_INLINE void interleave(Rows (&square)[kBandRows], std::integer_sequence<int, Lane...>) {
    constexpr int kHalf = kBandRows / 2;
    Rows mixed[kBandRows];
    KL_UNROLL
    for (int i = 0; i < kHalf; ++i) {
      mixed[2 * i] = shuffle<(Lane / 2 + Lane % 2 * kBandRows)...>(square[i], square[i + kHalf]);
      mixed[2 * i + 1] = shuffle<(kHalf + Lane / 2 + Lane % 2 * kBandRows)...>(square[i], square[i + kHalf]);
    }
    KL_UNROLL
    for (int i = 0; i < kBandRows; ++i) square[i] = mixed[i];
  }

  static KL_INLINE void transpose(const Rows* from, int64_t stride, Rows* to) {
    Rows square[kBandRows];
    KL_UNROLL
    for (int i = 0; i < kBandRows; ++i) square[i] = from[i * stride];
    KL_UNROLL
    for (int size = 1; size < kBandRows; size *= 2)
      interleave(square, std::make_integer_sequence<int, kBandRows>());
    KL_UNROLL
    for (int i = 0; i < kBandRows; ++i) to[i] = square[i];
  }

  int64_t count_, vectors_;
  std::unique_ptr<Rows[]> memory_;  // a vector for each source byte, then the same as lines
};

}  // namespace kinelens::cpu::KL_ISA
