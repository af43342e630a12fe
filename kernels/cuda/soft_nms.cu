// Soft-NMS. Picks are sequential, so one block takes each video. Its candidates lie in order of start, in
// tiles of 32 that remember their extent and their best score; a pick revisits only the tiles that it
// reaches.
#include "cuda/candidates.cuh"

namespace kinelens::cuda {
namespace {

template <class T>
struct Rank {
  T score;
  int32_t index;
};

template <class T>
struct Entry {
  Segment<T> segment;
  Rank<T> rank;
  int64_t label;
};

template <class T>
struct Tile {
  Extent<T> extent;
  Rank<T> best;
};

// Each array gives a video the same positions as the order by start does.
template <class T>
struct Workspace {
  Orders orders;
  Entry<T>* entries;
  Tile<T>* tiles;
  Rank<T>* picks;  // index -1 after the last
};

template <class T>
__device__ Rank<T> better(Rank<T> a, Rank<T> b) {
  return outranks(a.score, a.index, b.score, b.index) ? a : b;
}

template <class T>
__device__ Rank<T> warp_best(Rank<T> own) {
  const T score = warp_max(own.score);
  return {score, warp_min(own.score == score ? own.index : INT32_MAX)};
}

// Tile t belongs to warp t % warps, and its summary to one lane of that warp, so only picks need a barrier.
template <class T>
class VideoPicker {
 public:
  __device__ VideoPicker(const NmsJob& job, const Workspace<T>& work, Span video)
      : job_(job),
        work_(work),
        video_(video),
        decay_(job),
        warps_(blockDim.x / kWarp),
        tile_count_(divide_up(video.size(), kWarp)) {}

  __device__ void run() {
    __shared__ Rank<T> leaders[2][kLargeBlock / kWarp];
    Rank<T> own_best = load_tiles();
    for (int32_t picks = 0; picks < job_.max_output; ++picks) {
      const Rank<T> leader = warp_best(own_best);
      if (lane() == 0) leaders[picks % 2][warp()] = leader;
      __syncthreads();
      const Rank<T> pick = warp_best(leaders[picks % 2][smaller(lane(), warps_ - 1)]);
      if (pick.score == Decay<T>::kGone) break;
      if (threadIdx.x == 0) work_.picks[video_.begin + picks] = pick;
      own_best = decay_around(pick.index);
    }
    __syncthreads();
  }

 private:
  static __device__ Rank<T> nobody() { return {Decay<T>::kGone, -1}; }
  __device__ int32_t position_in(int32_t tile) const { return video_.begin + tile * kWarp + lane(); }

  // This and decay_around return the best of the tiles whose summaries this thread holds.
  __device__ Rank<T> load_tiles() {
    Rank<T> own_best = nobody();
    for (int32_t tile = warp(); tile < tile_count_; tile += warps_) {
      const int32_t position = position_in(tile);
      const int32_t index = work_.orders.by_start[smaller(position, video_.end - 1)].index;
      const Candidate<T> own = read_candidate<T>(job_.candidates, index);
      Rank<T> rank = nobody();
      if (position < video_.end) {
        if (own.faults) atomicOr(&work_.orders.tally->faults, own.faults);
        if (!own.faults) rank = {decay_.admit(own.score), index};
        work_.entries[position] = {own.segment, rank, own.partition.label};
        work_.picks[position] = nobody();
      }
      const Tile<T> summary{warp_extent(own, rank.score != Decay<T>::kGone), warp_best(rank)};
      if (lane() == tile / warps_ % kWarp) {
        work_.tiles[video_.begin + tile] = summary;
        own_best = better(own_best, summary.best);
      }
    }
    return own_best;
  }

  __device__ Rank<T> decay_around(int32_t pick_index) {
    const Candidate<T> pick = read_candidate<T>(job_.candidates, pick_index);
    const Reach<T> reach(pick.segment, decay_.threshold);
    Rank<T> own_best = nobody();
    for (int32_t first = warp(); first < tile_count_; first += warps_ * kWarp) {
      const int32_t own_tile = first + lane() * warps_;
      Tile<T> summary{{}, nobody()};
      if (own_tile < tile_count_) summary = work_.tiles[video_.begin + own_tile];
      const bool reached = pick.segment.length() > 0 && summary.extent.may_touch(reach, pick.partition);
      const bool changes =
          summary.best.score != Decay<T>::kGone && (reached || summary.best.index == pick_index);
      for_each_flagged_lane(changes, [&](int owner) {
        const Rank<T> best = warp_best(decay_entry(position_in(first + owner * warps_), pick, pick_index));
        if (lane() == owner) work_.tiles[video_.begin + own_tile].best = summary.best = best;
      });
      own_best = better(own_best, summary.best);
    }
    return own_best;
  }

  __device__ Rank<T> decay_entry(int32_t position, const Candidate<T>& pick, int32_t pick_index) {
    if (position >= video_.end) return nobody();
    Entry<T> entry = work_.entries[position];
    const T overlap = entry.label == pick.partition.label ? iou(pick.segment, entry.segment) : 0;
    entry.rank.score =
        entry.rank.index == pick_index ? Decay<T>::kGone : decay_.apply(entry.rank.score, overlap);
    work_.entries[position].rank.score = entry.rank.score;
    return entry.rank;
  }

  const NmsJob& job_;
  const Workspace<T>& work_;
  const Span video_;
  const Decay<T> decay_;
  const int32_t warps_, tile_count_;
};

// A block takes the videos that begin in its share of the positions.
template <class T>
__global__ void __launch_bounds__(kLargeBlock)
    pick_in_videos(const NmsJob job, const Workspace<T> work, int32_t share) {
  const int32_t count = job.candidates.count;
  const auto end_of_video = [&](int32_t position) {
    if (!job.candidates.groups) return count;
    const auto group_at = [&](int32_t at) {
      return job.candidates.groups.id(work.orders.by_start[at].index);
    };
    const int64_t group = group_at(position);
    return bisect(position, count, [&](int32_t at) { return group_at(at) == group; });
  };
  const int32_t first = blockIdx.x * share;
  for (int32_t begin = first ? end_of_video(first - 1) : 0; begin < smaller(first + share, count);) {
    const int32_t end = end_of_video(begin);
    VideoPicker<T>(job, work, {begin, end}).run();
    begin = end;
  }
}

template <class T>
__global__ void __launch_bounds__(kLargeBlock)
    collect_picks(const Workspace<T> work, const NmsOutput output, int32_t positions) {
  int32_t written = 0;
  for (int32_t first = 0; first < positions; first += kLargeBlock) {
    const int32_t position = first + threadIdx.x;
    const Rank<T> pick = position < positions ? work.picks[position] : Rank<T>{0, -1};
    const int32_t place = append_place(pick.index >= 0, written);
    if (pick.index >= 0)
      output.indices[place] = pick.index, static_cast<T*>(output.scores)[place] = pick.score;
  }
  if (threadIdx.x == 0) work.orders.tally->written = written;
  pad_output<T>(output, written);
}

template <class T>
const Tally* run(const NmsJob& job, const NmsOutput& output, const Queue& queue) {
  const int32_t count = job.candidates.count;
  const bool many_videos = bool(job.candidates.groups);
  Workspace<T> work{};
  Arena::allocate(queue, [&](Arena& arena) {
    work.orders.lay_out(arena, count, false);
    arena.take(work.entries, count);
    arena.take(work.tiles, count);
    arena.take(work.picks, count);
  });
  sort_candidates(job.candidates, work.orders, queue);
  if (count > 0) {
    const int32_t share = many_videos ? kBlock / 2 : count;
    const int threads = many_videos || count <= kBlock * kWarp ? kBlock : kLargeBlock;
    launch(queue, pick_in_videos<T>, dim3(divide_up(count, share)), threads, job, work, share);
  }
  launch(queue, collect_picks<T>, dim3(1), kLargeBlock, work, output, many_videos ? count : job.max_output);
  return work.orders.tally;
}

}  // namespace

const Tally* soft_nms(const NmsJob& job, const NmsOutput& output, const Queue& queue) {
  return (job.candidates.single_precision ? run<float> : run<double>)(job, output, queue);
}

}  // namespace kinelens::cuda
