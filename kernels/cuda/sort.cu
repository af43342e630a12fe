// A merge sort in which every item finds its own place by bisecting the neighbouring run. blockIdx.y picks
// the order, so both are sorted by the same launches.
#include <utility>

#include "cuda/candidates.cuh"

namespace kinelens::cuda {
namespace {

constexpr int kTile = kLargeBlock;

__device__ bool sorting_by_rank() { return blockIdx.y == 1; }

__device__ bool precedes(const Candidates& candidates, const SortItem& a, const SortItem& b) {
  if (candidates.groups) {
    const int64_t group_a = candidates.groups.id(a.index), group_b = candidates.groups.id(b.index);
    if (group_a != group_b) return group_a < group_b;
  }
  if (candidates.labels && !sorting_by_rank()) {
    const int64_t label_a = candidates.labels.id(a.index), label_b = candidates.labels.id(b.index);
    if (label_a != label_b) return label_a < label_b;
  }
  return (a.key < b.key) | ((a.key == b.key) & (a.index < b.index));
}

// Where `item`, now at `place`, goes when sorted runs of `width` (a power of two) are merged in pairs.
__device__ int32_t merged_place(const Candidates& candidates, const SortItem* items, int32_t count,
                                int32_t width, const SortItem& item, int32_t place) {
  const int32_t other = (place ^ width) & -width;
  const int32_t other_end = bisect(other, smaller(other + width, count), [&](int32_t at) {
    return precedes(candidates, SortItem(items[at]), item);
  });
  return (place & ~width) + other_end - other;
}

template <class T>
__global__ void __launch_bounds__(kTile)
    sort_tiles(const Candidates candidates, SortItem* sorted, Tally* tally) {
  __shared__ SortItem tiles[2][kTile];
  const int32_t index = grid_thread(), own = threadIdx.x;
  const int32_t count = smaller<int32_t>(candidates.count - blockIdx.x * kTile, kTile);
  if (index == 0 && !sorting_by_rank()) *tally = {};
  if (own < count) {
    const Candidate<T> candidate = read_candidate<T>(candidates, index);
    tiles[0][own] = {rising_key(sorting_by_rank() ? -candidate.score : candidate.segment.start), index};
  }
  __syncthreads();
  int side = 0;
  for (int32_t width = 1; width < count; width *= 2, side ^= 1) {
    if (own < count) {
      const SortItem item = tiles[side][own];
      tiles[side ^ 1][merged_place(candidates, tiles[side], count, width, item, own)] = item;
    }
    __syncthreads();
  }
  if (own < count) sorted[blockIdx.y * candidates.count + index] = tiles[side][own];
}

__global__ void __launch_bounds__(kBlock)
    merge_runs(const Candidates candidates, const SortItem* runs, SortItem* merged, int32_t width) {
  const int32_t place = grid_thread(), count = candidates.count, first = blockIdx.y * count;
  if (place >= count) return;
  const SortItem item = runs[first + place];
  merged[first + merged_place(candidates, runs + first, count, width, item, place)] = item;
}

}  // namespace

void sort_candidates(const Candidates& candidates, Orders& orders, const Queue& queue) {
  const int32_t count = candidates.count;
  launch(queue, candidates.single_precision ? sort_tiles<float> : sort_tiles<double>,
         dim3(larger(divide_up(count, kTile), 1), orders.kinds), kTile, candidates, orders.by_start,
         orders.tally);
  for (int32_t width = kTile; width < count; width *= 2) {
    launch(queue, merge_runs, dim3(divide_up(count, kBlock), orders.kinds), kBlock, candidates,
           orders.by_start, orders.spare, width);
    std::swap(orders.by_start, orders.spare);
  }
  orders.by_rank = orders.by_start + count;
}

}  // namespace kinelens::cuda
