// The geometry of the bins that one block pools. It lies in shared memory and serves all their channels.
//
// A plan has lay_out(job, bin, slot, axis), called once for each axis, and reduce(job, bin, slot, reader).
// An invalid region reads nothing and gives zeros.
#pragma once

#include "core/box_math.h"
#include "core/time_math.h"
#include "cuda/device.cuh"

namespace kinelens::cuda {

constexpr int kBlockBins = kWarp;

struct BinAddress {
  int32_t region, row, column;

  // `flat` counts bins through all regions.
  __device__ BinAddress(const PoolJob& job, uint32_t flat)
      : region(flat / job.bins()), row(flat % job.bins() / job.bin_columns), column(flat % job.bin_columns) {}
};

// One side of a bin's box: the rows for axis 0, the columns for axis 1.
struct BoxSide {
  float from, to;
  int32_t bin, bins, pixels;

  __device__ BoxSide(const PoolJob& job, const Box& box, BinAddress address, int axis)
      : from(axis ? box.x0 : box.y0),
        to(axis ? box.x1 : box.y1),
        bin(axis ? address.column : address.row),
        bins(axis ? job.bin_columns : job.bin_rows),
        pixels(axis ? job.features.width : job.features.height) {}
};

struct MaxPlan {
  int32_t images[kBlockBins];
  Span spans[2][kBlockBins];

  __device__ void lay_out(const PoolJob& job, BinAddress address, int slot, int axis) {
    const Box box = read_box(job, address.region);
    const BoxSide side(job, box, address, axis);
    const bool valid = box.valid(job.features.images);
    if (axis == 0) images[slot] = valid ? int32_t(box.image) : 0;
    spans[axis][slot] =
        valid ? MaxAxis(side.from, side.to, side.bins, side.pixels).bin(side.bin) : Span{0, 0};
  }

  template <class Reader>
  __device__ typename Reader::Values reduce(const PoolJob&, uint32_t, int slot, const Reader& read) const {
    return MaxBin{spans[0][slot], spans[1][slot]}.reduce(read);
  }
};

struct AlignPlan {
  static constexpr int kMaxTaps = 25;  // odd, so that the slots start in different banks
  int32_t images[kBlockBins];
  int32_t counts[2][kBlockBins];
  Tap taps[2][kBlockBins][kMaxTaps];

  template <class Visit>
  static __device__ void for_each_tap(const PoolJob& job, const BoxSide& side, Visit visit) {
    AlignAxis(side.from, side.to, side.bins, side.pixels, job).for_each_tap(side.bin, visit);
  }

  __device__ void lay_out(const PoolJob& job, BinAddress address, int slot, int axis) {
    const Box box = read_box(job, address.region);
    const bool valid = box.valid(job.features.images);
    if (axis == 0) images[slot] = valid ? int32_t(box.image) : 0;
    int32_t count = 0;
    if (valid) {
      for_each_tap(job, BoxSide(job, box, address, axis), [&](Tap tap) {
        if (count < kMaxTaps) taps[axis][slot][count] = tap;
        ++count;
      });
    }
    counts[axis][slot] = count;
  }

  template <class Reader>
  __device__ typename Reader::Values reduce(const PoolJob& job, uint32_t flat, int slot,
                                            const Reader& read) const {
    const int32_t rows = counts[0][slot], columns = counts[1][slot];
    if (rows <= kMaxTaps && columns <= kMaxTaps) {
      return AlignBin{taps[0][slot], taps[0][slot] + rows, taps[1][slot], taps[1][slot] + columns}.reduce(
          read);
    }
    // The bin is too large for the table, so its taps are worked out again as they are needed.
    const BinAddress address(job, flat);
    const Box box = read_box(job, address.region);
    auto sum = Reader::Values::filled(0);
    for_each_tap(job, BoxSide(job, box, address, 0), [&](Tap row) {
      for_each_tap(job, BoxSide(job, box, address, 1), [&](Tap column) { add_tap(sum, read, row, column); });
    });
    return sum;
  }
};

struct TimePlan {
  int32_t images[kBlockBins];
  TimeBin bins[kBlockBins];

  __device__ void lay_out(const PoolJob& job, BinAddress address, int slot, int axis) {
    if (axis != 0) return;
    const Segment<double> segment = read_segment<double>(job.regions, address.region);
    images[slot] = 0;
    bins[slot] = segment.valid() ? TimeAxis(job, segment).bin(address.column) : TimeBin{};
  }

  template <class Reader>
  __device__ typename Reader::Values reduce(const PoolJob&, uint32_t, int slot, const Reader& read) const {
    const TimeBin bin = bins[slot];
    return bin.reduce(read);
  }
};

}  // namespace kinelens::cuda
