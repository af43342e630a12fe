// The geometry of every region, worked out once and shared by all channels.
//
// A plan has region(index), whose result has bin(row, column), and footprint(index).
#pragma once

#include <vector>

#include "core/box_math.h"
#include "core/time_math.h"

namespace kinelens::cpu::KL_ISA {

// The part of an image that one or more regions read, and how many pixel reads they make.
struct Footprint {
  int32_t image = 0;
  Span rows{INT32_MAX, 0}, columns{INT32_MAX, 0};
  double reads = 0;

  static void cover(Span& span, Span other) {
    if (!other.empty()) span = {smaller(span.begin, other.begin), larger(span.end, other.end)};
  }
  void add(const Footprint& other) {
    if (other.reads == 0) return;
    cover(rows, other.rows);
    cover(columns, other.columns);
    reads += other.reads;
  }
  int64_t area() const { return reads == 0 ? 0 : int64_t(rows.size()) * columns.size(); }
};

// Holds a span for each row of bins and each column of bins, box after box.
class BoxPlan {
 public:
  Footprint footprint(int32_t index) const { return footprints_[index]; }

 protected:
  // add_axis(from, to, bins, pixels, covered) appends `bins` spans and widens `covered`.
  template <class AddAxis>
  void lay_out(const PoolJob& job, AddAxis add_axis) {
    bin_rows_ = job.bin_rows;
    spans_per_box_ = job.bin_rows + job.bin_columns;
    spans_.reserve(spans_per_box_ * job.region_count);
    footprints_.resize(job.region_count);
    for (int32_t index = 0; index < job.region_count; ++index) {
      Box box = read_box(job, index);
      if (!box.valid(job.features.images)) box = {};  // another thread changed it after it was checked
      Footprint& footprint = footprints_[index];
      footprint.image = int32_t(box.image);
      add_axis(box.y0, box.y1, job.bin_rows, job.features.height, footprint.rows);
      add_axis(box.x0, box.x1, job.bin_columns, job.features.width, footprint.columns);
      footprint.reads = total_size(rows(index), job.bin_rows) * total_size(columns(index), job.bin_columns);
    }
  }

  const Span* rows(int32_t index) const { return spans_.data() + index * spans_per_box_; }
  const Span* columns(int32_t index) const { return rows(index) + bin_rows_; }

  std::vector<Span> spans_;

 private:
  static double total_size(const Span* spans, int32_t count) {
    int64_t total = 0;
    for (int32_t i = 0; i < count; ++i) total += spans[i].size();
    return double(total);
  }

  int64_t bin_rows_ = 0, spans_per_box_ = 0;
  std::vector<Footprint> footprints_;
};

// Its spans are pixels.
class MaxPlan : public BoxPlan {
 public:
  explicit MaxPlan(const PoolJob& job) {
    lay_out(job, [&](float from, float to, int32_t bins, int32_t pixels, Span& covered) {
      const MaxAxis axis(from, to, bins, pixels);
      for (int32_t bin = 0; bin < bins; ++bin) Footprint::cover(covered, spans_.emplace_back(axis.bin(bin)));
    });
  }

  struct Region {
    const Span *rows, *columns;
    KL_INLINE MaxBin bin(int32_t row, int32_t column) const { return {rows[row], columns[column]}; }
  };
  Region region(int32_t index) const { return {rows(index), columns(index)}; }
};

// Its spans index the box's taps.
class AlignPlan : public BoxPlan {
 public:
  explicit AlignPlan(const PoolJob& job) {
    taps_.reserve(size_t(4) * (job.bin_rows + job.bin_columns) * job.region_count);
    axis_taps_.reserve(size_t(2) * job.region_count);
    lay_out(job, [&](float from, float to, int32_t bins, int32_t pixels, Span& covered) {
      const AlignAxis axis(from, to, bins, pixels, job);
      const size_t first = axis_taps_.emplace_back(taps_.size());
      for (int32_t bin = 0; bin < bins; ++bin) {
        const int32_t begin = int32_t(taps_.size() - first);
        axis.for_each_tap(bin, [&](Tap tap) { taps_.push_back(tap); });
        spans_.push_back({begin, int32_t(taps_.size() - first)});
        if (!spans_.back().empty())
          Footprint::cover(covered, {taps_[first + begin].pixel, taps_.back().pixel + 1});
      }
    });
  }

  struct Region {
    const Span *rows, *columns;
    const Tap *row_taps, *column_taps;
    KL_INLINE AlignBin bin(int32_t row, int32_t column) const {
      return {row_taps + rows[row].begin, row_taps + rows[row].end, column_taps + columns[column].begin,
              column_taps + columns[column].end};
    }
  };
  Region region(int32_t index) const {
    return {rows(index), columns(index), taps_.data() + axis_taps_[2 * index],
            taps_.data() + axis_taps_[2 * index + 1]};
  }

 private:
  std::vector<Tap> taps_;
  std::vector<size_t> axis_taps_;  // where each box's row taps, then its column taps, begin
};

// Stores nothing: with few channels a table of bins would outweigh the output.
class TimePlan {
 public:
  explicit TimePlan(const PoolJob& job) : job_(job) {}

  struct Region {
    TimeAxis axis;
    KL_INLINE TimeBin bin(int32_t, int32_t column) const { return axis.bin(column); }
  };
  Region region(int32_t index) const { return {TimeAxis(job_, read_segment<double>(job_.regions, index))}; }

  Footprint footprint(int32_t index) const {
    const Segment<double> segment = read_segment<double>(job_.regions, index);
    const double length = job_.features.width;
    // A row more on each side covers interpolation, and the rounding of edges that lie far from the ends.
    const double margin = 1 + segment.length() * 1e-15;
    const Span rows{int32_t(clamped(segment.start - margin, 0.0, length)),
                    int32_t(clamped(segment.end + margin + 1, 0.0, length))};
    const bool reads_all = job_.pooling == Pooling::kTimeMean || job_.pooling == Pooling::kTimeMax;
    return {0, {0, 1}, rows, rows.empty() ? 0.0 : job_.bin_columns + (reads_all ? rows.size() : 0.0)};
  }

 private:
  const PoolJob& job_;
};

}  // namespace kinelens::cpu::KL_ISA
