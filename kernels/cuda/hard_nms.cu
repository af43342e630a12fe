// Hard NMS, one chunk of 1,024 candidates at a time, in order of rank. One block settles a chunk from a small
// bit matrix; then the whole GPU removes what the chunk's picks suppress, looking only near each pick. Memory
// is linear in the candidates, and a long chain of suppressions costs no extra launches.
#include "cuda/candidates.cuh"

namespace kinelens::cuda {
namespace {

constexpr int kChunk = kLargeBlock, kWords = kChunk / kWarp;

template <class T>
struct Pick {
  Segment<T> segment;
  Reach<T> reach;
  Partition partition;
};

template <class T>
struct Workspace {
  Orders orders;
  uint32_t* conflicts;   // [chunk][word][member]: the members of higher rank that would suppress this one
  uint8_t* settled;      // by index: picked, suppressed or invalid
  int64_t* kept_groups;  // the group of every pick so far
  Pick<T>* picks;        // those of the latest chunk
  int32_t* pick_count;
};

__device__ bool is_full(const NmsJob& job, const Tally& tally) {
  return !job.candidates.groups && tally.written == job.max_output;
}

// Block (chunk, word) compares each member of the chunk with the 32 members of that word.
template <class T>
__global__ void __launch_bounds__(kChunk) find_conflicts(const NmsJob job, const Workspace<T> work) {
  __shared__ Segment<T> segments[kWarp];
  __shared__ Partition partitions[kWarp];
  const int32_t rank = grid_thread();
  const int word = blockIdx.y;
  const bool involved = rank < job.candidates.count && warp() >= word;
  const int32_t index = involved ? work.orders.by_rank[rank].index : 0;
  const Candidate<T> own = involved ? read_candidate<T>(job.candidates, index) : Candidate<T>{};
  if (warp() == word) segments[lane()] = own.segment, partitions[lane()] = own.partition;
  __syncthreads();
  if (!involved) return;
  if (word == 0) {
    work.settled[index] = own.faults != kNoFault;
    if (own.faults) atomicOr(&work.orders.tally->faults, own.faults);
  }
  const T threshold = T(job.iou_threshold);
  uint32_t rivals = 0;
  for (int other = 0; other < kWarp; ++other) {
    if (overlap(segments[other], own.segment) > 0 && partitions[other] == own.partition &&
        suppresses(iou(segments[other], own.segment), threshold)) {
      rivals |= 1u << other;
    }
  }
  if (warp() == word) rivals &= (1u << lane()) - 1;
  work.conflicts[(size_t(blockIdx.x) * kWords + word) * kChunk + threadIdx.x] = rivals;
}

// Is this thread's member of the chunk kept? Warps take turns, in order of rank.
__device__ bool survives_chunk(const uint32_t* conflicts, int words, bool alive) {
  __shared__ uint32_t kept_lanes[kWords];
  const auto rivals_in = [&](int word) {
    return alive && word <= warp() ? conflicts[word * kChunk + threadIdx.x] : 0;
  };
  const uint32_t own_warp_rivals =
      rivals_in(warp());  // indexing `rivals` by warp would move it out of registers
  uint32_t rivals[kWords];
  KL_UNROLL
  for (int word = 0; word < kWords; ++word) rivals[word] = rivals_in(word);
  KL_UNROLL
  for (int word = 0; word < kWords; ++word) {
    if (word >= words) break;
    if (word == warp()) {
      // Each round settles at least the next lane, and usually all of them.
      uint32_t kept = ballot(alive), before;
      do {
        before = kept;
        kept = ballot(alive && !(own_warp_rivals & before));
      } while (kept != before);
      if (lane() == 0) kept_lanes[word] = kept;
    }
    __syncthreads();
    alive = alive && !(rivals[word] & kept_lanes[word]);
  }
  return alive;
}

template <class T>
__global__ void __launch_bounds__(kChunk)
    settle_chunk(const NmsJob job, const Workspace<T> work, const NmsOutput output, int32_t chunk) {
  Tally tally = *work.orders.tally;
  const int32_t remaining = job.candidates.count - chunk * kChunk;
  if (!is_full(job, tally)) {
    const bool exists = int32_t(threadIdx.x) < remaining;
    const int32_t index = exists ? work.orders.by_rank[chunk * kChunk + threadIdx.x].index : 0;
    const bool kept = survives_chunk(work.conflicts + size_t(chunk) * kWords * kChunk,
                                     divide_up(remaining, kWarp), exists && !work.settled[index]);
    const Candidate<T> own = kept ? read_candidate<T>(job.candidates, index) : Candidate<T>{};
    const int32_t kept_before = tally.kept, number = append_place(kept, tally.kept);
    if (kept) {
      work.settled[index] = true;
      work.kept_groups[number] = own.partition.group;
      work.picks[number - kept_before] = {own.segment, Reach<T>(own.segment, T(job.iou_threshold)),
                                          own.partition};
    }
    __syncthreads();
    // Picks come group by group, so one is over the cap if the pick a cap before it is of the same group.
    const bool wanted =
        kept && (number < job.max_output || work.kept_groups[number - job.max_output] != own.partition.group);
    const int32_t place = append_place(wanted, tally.written);
    if (wanted) output.indices[place] = index;
    if (threadIdx.x == 0) *work.orders.tally = tally, *work.pick_count = tally.kept - kept_before;
  }
  if (remaining <= kChunk) pad_output<T>(output, tally.written);
}

// Each warp holds 32 neighbours in time, and tests them only against the picks that reach their extent.
template <class T>
__global__ void __launch_bounds__(kBlock) remove_suppressed(const NmsJob job, const Workspace<T> work) {
  if (is_full(job, *work.orders.tally)) return;
  const int32_t pick_count = *work.pick_count, position = grid_thread();
  if (pick_count == 0) return;
  const int32_t index = work.orders.by_start[smaller(position, job.candidates.count - 1)].index;
  const bool alive = position < job.candidates.count && !work.settled[index];
  const Candidate<T> own = read_candidate<T>(job.candidates, index);
  if (!ballot(alive)) return;
  const Extent<T> extent = warp_extent(own, alive);

  // All the loads come first, so that they overlap. Bit i stands for pick 32 i + lane.
  uint32_t near = 0;
  for (int word = 0; word * kWarp < pick_count; ++word) {
    const Pick<T> pick = work.picks[smaller(word * kWarp + lane(), pick_count - 1)];
    near |= uint32_t(extent.may_touch(pick.reach, pick.partition)) << word;
  }
  bool suppressed = false;
  for_each_flagged_lane(near != 0, [&](int source) {
    for (uint32_t words = __shfl_sync(kAllLanes, near, source); words; words &= words - 1) {
      const Pick<T>& pick = work.picks[smaller((__ffs(words) - 1) * kWarp + source, pick_count - 1)];
      suppressed |=
          pick.partition == own.partition && suppresses(iou(pick.segment, own.segment), T(job.iou_threshold));
    }
  });
  if (alive && suppressed) work.settled[index] = true;
}

template <class T>
const Tally* run(const NmsJob& job, const NmsOutput& output, const Queue& queue) {
  const int32_t count = job.candidates.count, chunks = larger(divide_up(count, kChunk), 1);
  Workspace<T> work{};
  Arena::allocate(queue, [&](Arena& arena) {
    work.orders.lay_out(arena, count, true);
    arena.take(work.conflicts, size_t(chunks) * kWords * kChunk);
    arena.take(work.settled, count);
    arena.take(work.kept_groups, count);
    arena.take(work.picks, kChunk);
    arena.take(work.pick_count, 1);
  });
  sort_candidates(job.candidates, work.orders, queue);
  launch(queue, find_conflicts<T>, dim3(chunks, clamped(divide_up(count, kWarp), 1, kWords)), kChunk, job,
         work);
  for (int32_t chunk = 0; chunk < chunks; ++chunk) {
    if (chunk > 0) launch(queue, remove_suppressed<T>, dim3(divide_up(count, kBlock)), kBlock, job, work);
    launch(queue, settle_chunk<T>, dim3(1), kChunk, job, work, output, chunk);
  }
  return work.orders.tally;
}

}  // namespace

const Tally* hard_nms(const NmsJob& job, const NmsOutput& output, const Queue& queue) {
  return (job.candidates.single_precision ? run<float> : run<double>)(job, output, queue);
}

}  // namespace kinelens::cuda
