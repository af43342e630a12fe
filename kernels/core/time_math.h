// The arithmetic of temporal_roi_pool. Row i covers [i, i + 1), and rows of zeros extend the timeline both
// ways.
#pragma once

#include "core/jobs.h"
#include "core/pack.h"
#include "core/segment.h"

namespace kinelens {

// The rows of the timeline that one output sample reads.
struct TimeBin {
  Span rows;
  float first_weight, inner_weight, last_weight;
  bool take_max, overhangs;

  template <class Reader>
  KL_INLINE typename Reader::Values reduce(const Reader& read) const {
    using Values = typename Reader::Values;
    if (rows.empty()) return Values::filled(0);
    if (take_max) {
      Values best = Values::filled(overhangs ? 0.0f : -INFINITY);
      for (int32_t row = rows.begin; row < rows.end; ++row) best.keep_larger(read(0, row));
      return best;
    }
    Values sum = Values::filled(-0.0f);  // adding to -0 changes no value, so "nearest" is a copy
    sum.add_scaled(read(0, rows.begin), first_weight);
    const int32_t last = rows.end - 1;
    // Summing in runs keeps float accurate over bins of a million rows.
    constexpr int32_t kRun = 512;
    for (int32_t begin = rows.begin + 1; begin < last; begin += kRun) {
      Values run = Values::filled(0);
      const int32_t end = smaller(begin + kRun, last);
      for (int32_t row = begin; row < end; ++row) run.add_scaled(read(0, row), 1.0f);
      sum.add_scaled(run, inner_weight);
    }
    if (last > rows.begin) sum.add_scaled(read(0, last), last_weight);
    return sum;
  }
};

// A segment, cut into equal bins.
class TimeAxis {
 public:
  KL_INLINE TimeAxis(const PoolJob& job, Segment<double> segment)
      : segment_(segment), bins_(job.bin_columns), length_(job.features.width), pooling_(job.pooling) {}

  KL_INLINE TimeBin bin(int32_t index) const {
    double from, to;
    if (pooling_ == Pooling::kTimeNearest) {
      from = to = position(index + 0.5);
    } else if (pooling_ == Pooling::kTimeLinear) {
      // Interpolating between row centres is the mean over a window one row long.
      const double centre = position(index + 0.5);
      from = centre - 0.5, to = centre + 0.5;
    } else {
      from = position(index), to = index + 1 == bins_ ? segment_.end : position(index + 1);
    }
    const bool is_point = to <= from;
    if (is_point) from = floor(from), to = from + 1;

    TimeBin bin{};
    if (to <= 0 || from >= length_) return bin;
    bin.rows = {int32_t(larger(from, 0.0)), int32_t(ceil(smaller(to, length_)))};
    bin.take_max = pooling_ == Pooling::kTimeMax;
    bin.overhangs = from < 0 || to > length_;
    const double width = to - from;
    bin.first_weight = float((smaller(to, bin.rows.begin + 1.0) - larger(from, 0.0)) / width);
    bin.inner_weight = float(1 / larger(width, 1.0));
    bin.last_weight = float((smaller(to, length_) - larger(from, bin.rows.end - 1.0)) / width);
    return bin;
  }

 private:
  // Dividing last puts an edge exactly on a row boundary whenever it should be.
  KL_INLINE double position(double bins) const { return segment_.start + segment_.length() * bins / bins_; }

  Segment<double> segment_;
  double bins_, length_;
  Pooling pooling_;
};

}  // namespace kinelens
