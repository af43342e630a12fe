// Pools one region, with as many channels in registers as fit.
#pragma once

#include "core/pack.h"
#include "cpu/simd.h"

namespace kinelens::cpu::KL_ISA {

// Some channels of one image. Pixel (y, x) starts at data[origin + y * row_stride + x * column_stride].
template <class Element>
struct Source {
  const Element* data;
  int64_t origin, row_stride, column_stride, channel_stride;
  int32_t channels;
};

// The same channels of one region's bins.
template <class Element>
struct Target {
  Element* data;
  int64_t bin_stride, channel_stride;
  int32_t bin_rows, bin_columns;
};

// Reads `Count` vectors of adjacent channels, or `Count` scalars a channel stride apart.
template <class Element, class V, int Count>
struct ChannelReader {
  using Values = Pack<V, Count>;
  const Source<Element>& source;
  int64_t first;

  KL_INLINE Values operator()(int32_t y, int32_t x) const {
    const Element* pixel = source.data + (first + y * source.row_stride + x * source.column_stride);
    const int64_t step = kLanes<V> > 1 ? kLanes<V> : source.channel_stride;
    Values pack;
    KL_UNROLL
    for (int i = 0; i < Count; ++i) pack.values[i] = load<V>(pixel + i * step);
    return pack;
  }
};

// Pools `repeats` successive packs of channels, starting at `channel`. Returns the channel after them.
template <class V, int Count, class Region, class Element>
__attribute__((noinline)) int32_t pool_packs(const Region region, const Source<Element> source,
                                             const Target<Element> target, int32_t channel, int32_t repeats) {
  constexpr int32_t kChannels = Count * kLanes<V>;
  const int32_t end = channel + repeats * kChannels;
  const int64_t step = kLanes<V> > 1 ? kLanes<V> : target.channel_stride;
  int64_t bin_offset = 0;
  for (int32_t row = 0; row < target.bin_rows; ++row) {
    for (int32_t column = 0; column < target.bin_columns; ++column, bin_offset += target.bin_stride) {
      const auto bin = region.bin(row, column);
      for (int32_t first = channel; first < end; first += kChannels) {
        const auto pack = bin.reduce(
            ChannelReader<Element, V, Count>{source, source.origin + first * source.channel_stride});
        Element* output = target.data + bin_offset + first * target.channel_stride;
        KL_UNROLL
        for (int i = 0; i < Count; ++i) store(output + i * step, pack.values[i]);
      }
    }
  }
  return end;
}

// For channels that are adjacent in both source and target. There must be at least four.
template <class Region, class Element>
void pool_adjacent_channels(const Region& region, const Source<Element>& source,
                            const Target<Element>& target) {
  using V = Vector<float>;
  constexpr int kWide = kVectorRegisters / 2, kWidth = kLanes<V>;
  const int32_t channels = source.channels;
  int32_t done = 0;
  // Each case ends with a vector that overlaps channels already done, in place of a scalar tail.
  if (channels < kWidth) {
    done = pool_packs<Quad, 1>(region, source, target, 0, channels / 4);
    if (done < channels) pool_packs<Quad, 1>(region, source, target, channels - 4, 1);
    return;
  }
  if (const int32_t n = channels / (kWide * kWidth))
    done = pool_packs<V, kWide>(region, source, target, 0, n);
  if (const int32_t n = (channels - done) / (4 * kWidth))
    done = pool_packs<V, 4>(region, source, target, done, n);
  if (const int32_t n = (channels - done) / kWidth) done = pool_packs<V, 1>(region, source, target, done, n);
  if (done < channels) pool_packs<V, 1>(region, source, target, channels - kWidth, 1);
}

// For any strides. Four planes at a time keep the processor busy without crowding a cache set.
template <class Region, class Element>
void pool_strided_channels(const Region& region, const Source<Element>& source,
                           const Target<Element>& target) {
  int32_t done = 0;
  while (source.channels - done >= 4) done = pool_packs<float, 4>(region, source, target, done, 1);
  if (source.channels - done == 3) pool_packs<float, 3>(region, source, target, done, 1);
  if (source.channels - done == 2) pool_packs<float, 2>(region, source, target, done, 1);
  if (source.channels - done == 1) pool_packs<float, 1>(region, source, target, done, 1);
}

}  // namespace kinelens::cpu::KL_ISA
