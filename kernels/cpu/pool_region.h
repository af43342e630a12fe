// Pools one region, with as many channels in registers as fit.
#pragma once

#include "core/box_math.h"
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

template <class Values, class Element>
KL_INLINE Values load_pack(const Element* first, int64_t step) {
  Values pack;
  KL_UNROLL
  for (int i = 0; i < Values::kCount; ++i) pack.values[i] = load<typename Values::Value>(first + i * step);
  return pack;
}

// Reads `Count` vectors of adjacent channels, or `Count` scalars a channel stride apart.
template <class Element, class V, int Count>
struct ChannelReader {
  using Values = Pack<V, Count>;
  const Source<Element>& source;
  int64_t first;

  KL_INLINE Values operator()(int32_t y, int32_t x) const {
    const Element* pixel = source.data + (first + y * source.row_stride + x * source.column_stride);
    return load_pack<Values>(pixel, kLanes<V> > 1 ? kLanes<V> : source.channel_stride);
  }
};

// With too few channels to fill a vector, this reads four pixels of a bin's row at once; its columns count
// such groups. The last group overlaps the one before it, which a maximum does not mind.
template <class Element, int Count>
struct PixelQuadReader {
  using Values = Pack<Quad, Count>;
  const Source<Element>& source;
  int64_t first, step;
  Span columns;

  KL_INLINE Values operator()(int32_t y, int32_t group) const {
    const int32_t x = smaller(columns.begin + 4 * group, columns.end - 4);
    return load_pack<Values>(source.data + (first + y * source.row_stride + x * source.column_stride), step);
  }
};

// Which of -0 and +0 is the maximum depends on the order, and torchvision keeps the first.
template <class Reader>
float first_zero(const MaxBin& bin, const Reader& read) {
  for (int32_t y = bin.rows.begin; y < bin.rows.end; ++y) {
    for (int32_t x = bin.columns.begin; x < bin.columns.end; ++x) {
      if (const float value = read(y, x).values[0]; value == 0) return value;
    }
  }
  return 0;
}

template <class Bin, class Reader>
KL_INLINE typename Reader::Values reduce_bin(const Bin& bin, const Reader& read) {
  return bin.reduce(read);
}

template <class Element, int Count>
KL_INLINE Pack<float, Count> reduce_bin(const MaxBin& bin, const ChannelReader<Element, float, Count>& read) {
  const Source<Element>& source = read.source;
  const bool planar = source.column_stride == 1;
  const bool interleaved = source.column_stride == Count && source.channel_stride == 1;
  if (bin.columns.size() < 4 || !(planar || interleaved)) return bin.reduce(read);
  const auto quads = MaxBin{bin.rows, {0, divide_up(bin.columns.size(), 4)}}.reduce(
      PixelQuadReader<Element, Count>{source, read.first, planar ? source.channel_stride : 4, bin.columns});
  Pack<float, Count> best;
  KL_UNROLL
  for (int i = 0; i < Count; ++i) {
    const auto pixel = [&](int x) { return quads.values[(x * Count + i) / 4][(x * Count + i) % 4]; };
    best.values[i] = largest_lane(planar ? quads.values[i] : Quad{pixel(0), pixel(1), pixel(2), pixel(3)});
    if (best.values[i] == 0) {
      best.values[i] =
          first_zero(bin, ChannelReader<Element, float, 1>{source, read.first + i * source.channel_stride});
    }
  }
  return best;
}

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
        const auto pack = reduce_bin(
            bin, ChannelReader<Element, V, Count>{source, source.origin + first * source.channel_stride});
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
