// A stretch of time, and what makes one valid.
#pragma once

#include "core/jobs.h"

namespace kinelens {

// Keeps the sum of two lengths finite in float.
constexpr double kMaxTime = 1e37;

// V is float, double, or a CPU vector of either.
template <class V>
struct Segment {
  V start, end;

  KL_INLINE V length() const { return end - start; }
  // NaN fails this. It has no branches, so a loop over it vectorises.
  KL_INLINE bool valid() const { return (start >= V(-kMaxTime)) & (start <= end) & (end <= V(kMaxTime)); }
};

template <class T>
KL_INLINE Segment<T> read_segment(const Table& segments, int64_t row) {
  return {segments.at<T>(row, 0), segments.at<T>(row, 1)};
}

}  // namespace kinelens
