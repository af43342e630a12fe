// The arithmetic of roi_pool and roi_align. The order of operations is torchvision's, because a different
// rounding moves a bin's edge by a whole pixel.
//
// A `Reader` is called with (row, column) and returns that pixel's Reader::Values, a Pack.
#pragma once

#include "core/jobs.h"
#include "core/pack.h"

namespace kinelens {

// Keeps a box's size in pixels within int32.
constexpr float kMaxBoxCoordinate = 1e9f;

// A box in feature-map pixels.
struct Box {
  float image, x0, y0, x1, y1;

  // These tests are phrased so that NaN fails them.
  KL_INLINE bool has_image(int32_t images) const {
    return image >= 0 && image < float(images) && image == floorf(image);
  }
  KL_INLINE bool in_range() const {
    return fabsf(x0) <= kMaxBoxCoordinate && fabsf(y0) <= kMaxBoxCoordinate &&
           fabsf(x1) <= kMaxBoxCoordinate && fabsf(y1) <= kMaxBoxCoordinate;
  }
  KL_INLINE bool ordered() const { return x0 <= x1 && y0 <= y1; }
  KL_INLINE bool valid(int32_t images) const { return has_image(images) && in_range() && ordered(); }
};

KL_INLINE Box read_box(const PoolJob& job, int32_t index) {
  const Table& boxes = job.regions;
  const float scale = job.spatial_scale;
  return {boxes.at<float>(index, 0), boxes.at<float>(index, 1) * scale, boxes.at<float>(index, 2) * scale,
          boxes.at<float>(index, 3) * scale, boxes.at<float>(index, 4) * scale};
}

// One side of a box, cut into roi_pool's bins of whole pixels.
class MaxAxis {
 public:
  KL_INLINE MaxAxis(float from, float to, int32_t bins, int32_t pixels)
      : origin_(int32_t(roundf(from))),
        pixels_(pixels),
        bin_size_(float(int32_t(roundf(to)) - origin_ + 1) / float(bins)) {}

  KL_INLINE Span bin(int32_t index) const {
    const int32_t begin = int32_t(floorf(float(index) * bin_size_)) + origin_;
    const int32_t end = int32_t(ceilf(float(index + 1) * bin_size_)) + origin_;
    return {clamped(begin, 0, pixels_), clamped(end, 0, pixels_)};
  }

 private:
  int32_t origin_, pixels_;
  float bin_size_;
};

struct MaxBin {
  Span rows, columns;

  template <class Reader>
  KL_INLINE typename Reader::Values reduce(const Reader& read) const {
    using Values = typename Reader::Values;
    if (rows.empty() || columns.empty()) return Values::filled(0);
    Values best = Values::filled(-FLT_MAX);
    for (int32_t y = rows.begin; y < rows.end; ++y) {
      if constexpr (Values::kCount < 4) {
        // So few channels would wait on one chain of comparisons: give each row its own.
        Values row_best = Values::filled(-FLT_MAX);
        for (int32_t x = columns.begin; x < columns.end; ++x) row_best.keep_larger(read(y, x));
        best.keep_larger(row_best);
      } else {
        for (int32_t x = columns.begin; x < columns.end; ++x) best.keep_larger(read(y, x));
      }
    }
    return best;
  }
};

// A pixel along one axis, and its share of a bin. Bilinear weights are products of a row's and a column's.
struct alignas(8) Tap {
  int32_t pixel;
  float weight;
};

// One side of a box, cut into roi_align's bins of evenly spaced samples.
class AlignAxis {
 public:
  KL_INLINE AlignAxis(float from, float to, int32_t bins, int32_t pixels, const PoolJob& job)
      : pixels_(pixels) {
    const float shift = job.aligned ? 0.5f : 0.0f;
    origin_ = from - shift;
    const float size = (to - shift) - origin_;
    bin_size_ = (job.aligned ? size : larger(size, 1.0f)) / float(bins);
    samples_ = job.sampling_ratio > 0 ? job.sampling_ratio : int32_t(ceilf(bin_size_));
    share_ = 1.0f / float(larger(samples_, 1));
  }

  // Calls visit(Tap) once for each pixel that the bin's samples touch, in rising order. Neighbouring samples
  // share pixels, so this makes up to four times fewer reads of the map than visiting samples would.
  template <class Visit>
  KL_INLINE void for_each_tap(int32_t bin, Visit&& visit) const {
    int32_t index = first_sample(bin);
    Sample next = sample(bin, index);
    float carried = 0;
    // A sample on the last pixel has no fraction, so nothing is ever carried past the map.
    for (int32_t pixel = next.pixel; pixel >= 0; pixel = carried > 0 ? pixel + 1 : next.pixel) {
      float weight = carried;
      for (carried = 0; next.pixel == pixel; next = sample(bin, ++index)) {
        weight += (1 - next.fraction) * share_;
        carried += next.fraction * share_;
      }
      visit(Tap{pixel, weight});
    }
  }

 private:
  struct Sample {
    int32_t pixel;  // -1 past the bin or the map
    float fraction;
  };

  KL_INLINE float position(int32_t bin, int32_t index) const {
    return origin_ + float(bin) * bin_size_ + (float(index) + 0.5f) * bin_size_ / float(samples_);
  }

  KL_INLINE Sample sample(int32_t bin, int32_t index) const {
    if (index >= samples_) return {-1, 0};
    const float at = position(bin, index);
    if (at > float(pixels_)) return {-1, 0};
    const float inside = clamped(at, 0.0f, float(pixels_ - 1));
    return {int32_t(inside), inside - float(int32_t(inside))};
  }

  // Bisects past the samples before the map, so that a huge box costs no more than the map does.
  KL_INLINE int32_t first_sample(int32_t bin) const {
    return bisect(0, origin_ < -1 ? samples_ : 0, [&](int32_t index) { return position(bin, index) < -1; });
  }

  int32_t pixels_, samples_;
  float origin_, bin_size_, share_;
};

template <class Reader>
KL_INLINE void add_tap(typename Reader::Values& sum, const Reader& read, Tap row, Tap column) {
  sum.add_scaled(read(row.pixel, column.pixel), row.weight * column.weight);
}

// A roi_align bin whose taps have been listed.
struct AlignBin {
  const Tap *rows, *rows_end, *columns, *columns_end;

  template <class Reader>
  KL_INLINE typename Reader::Values reduce(const Reader& read) const {
    auto sum = Reader::Values::filled(0);
    for (const Tap* row = rows; row != rows_end; ++row) {
      for (const Tap* column = columns; column != columns_end; ++column) add_tap(sum, read, *row, *column);
    }
    return sum;
  }
};

}  // namespace kinelens
