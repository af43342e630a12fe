// The candidates of NMS as the kernels see them, and their two orders.
#pragma once

#include "core/nms_math.h"
#include "cuda/device.cuh"

namespace kinelens::cuda {

// Only segments of one partition interact.
struct Partition {
  int64_t group, label;

  KL_INLINE bool operator==(const Partition& other) const {
    return group == other.group && label == other.label;
  }
  KL_INLINE bool operator<(const Partition& other) const {
    return group < other.group || (group == other.group && label < other.label);
  }
};

// An invalid candidate gets the segment (0, 0), which overlaps nothing.
template <class T>
struct Candidate {
  Segment<T> segment;
  T score;
  Partition partition;
  int32_t faults;
};

template <class T>
__device__ Candidate<T> read_candidate(const Candidates& candidates, int32_t index) {
  const Segment<T> segment = read_segment<T>(candidates.segments, index);
  const T score = candidates.scores.at<T>(index);
  const int32_t faults = faults_of(segment, score);
  return {faults ? Segment<T>{} : segment,
          score,
          {candidates.groups.id(index), candidates.labels.id(index)},
          faults};
}

// What a warp's candidates span. They must be consecutive in order of start.
template <class T>
struct Extent {
  T min_start, max_start, max_end;
  Partition first, last;

  KL_INLINE bool may_touch(const Reach<T>& reach, const Partition& partition) const {
    return reach.may_touch(min_start, max_start, max_end) && !(partition < first) && !(last < partition);
  }
};

template <class T>
__device__ Extent<T> warp_extent(const Candidate<T>& own, bool alive) {
  const auto partition_in = [&](int source) {
    return Partition{__shfl_sync(kAllLanes, own.partition.group, source),
                     __shfl_sync(kAllLanes, own.partition.label, source)};
  };
  const T never = INFINITY;
  return {warp_min(alive ? own.segment.start : never), warp_max(alive ? own.segment.start : -never),
          warp_max(alive ? own.segment.end : -never), partition_in(0), partition_in(kWarp - 1)};
}

struct alignas(16) SortItem {
  uint64_t key;
  int32_t index;
};

// Ties go to the lower index in both orders.
struct Orders {
  SortItem* by_start;  // group, label, start
  SortItem* by_rank;   // group, falling score; only if asked for
  SortItem* spare;
  Tally* tally;
  int32_t kinds;

  void lay_out(Arena& arena, int32_t count, bool with_rank) {
    kinds = with_rank ? 2 : 1;
    arena.take(tally, 1);
    arena.take(by_start, size_t(kinds) * count);
    arena.take(spare, size_t(kinds) * count);
  }
};

// Fills the orders, and zeroes the tally.
void sort_candidates(const Candidates& candidates, Orders& orders, const Queue& queue);

// Completes the padded form. One whole block calls it.
template <class T>
__device__ void pad_output(const NmsOutput& output, int32_t written) {
  if (!output.count) return;
  if (threadIdx.x == 0) *output.count = written;
  for (int32_t place = written + threadIdx.x; place < output.length; place += blockDim.x) {
    output.indices[place] = -1;
    if (output.scores) static_cast<T*>(output.scores)[place] = 0;
  }
}

}  // namespace kinelens::cuda
