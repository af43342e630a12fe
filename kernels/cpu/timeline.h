// Finds the segments that can overlap a given one, without looking at the others.
//
// Segments lie in order of (label, start), in blocks of 16. Above the blocks stands a tree with 16 children a
// node, which records the extremes of the times below, so one vector comparison rules out 16 subtrees.
// Removed segments drop out of those extremes, which keeps a few long segments from slowing every search.
#pragma once

#include <limits>
#include <vector>

#include "cpu/video.h"

namespace kinelens::cpu::KL_ISA {

constexpr int32_t kFanBits = 4, kFan = 1 << kFanBits;

// Where the levels of such a tree lie in one array. Level 0 is the segments; each level is padded to whole
// nodes.
struct TreeShape {
  int32_t offsets[9] = {};
  int levels = 0;

  TreeShape() = default;
  explicit TreeShape(int32_t entries) {
    do {
      entries = divide_up(entries, kFan);
      offsets[levels + 1] = offsets[levels] + entries * kFan;
      ++levels;
    } while (entries > 1 || levels < 2);
  }

  int32_t size() const { return offsets[levels]; }
  int32_t nodes(int level) const { return (offsets[level + 1] - offsets[level]) / kFan; }
  int32_t first_child(int level, int32_t node) const { return offsets[level] + node * kFan; }
  int32_t summary(int level, int32_t node) const { return offsets[level + 1] + node; }
};

template <class T>
KL_INLINE T largest_child(const T* children) {
  using V = Vector<T>;
  V best = load<V>(children);
  KL_UNROLL
  for (int i = kLanes<V>; i < kFan; i += kLanes<V>) best = larger(best, load<V>(children + i));
  return largest_lane(best);
}

template <class T>
class Timeline {
 public:
  using V = Vector<T>;
  static constexpr T kRemoved = -std::numeric_limits<T>::infinity();  // as an end, it overlaps nothing

  // `members` lists the candidates of the video to hold.
  void build(const Video<T>& video, const std::vector<int32_t>& members, IndexSorter& sorter) {
    const int32_t count = int32_t(members.size());
    order_.resize(count);
    std::iota(order_.begin(), order_.end(), 0);
    sorter.sort(order_, [&](int32_t member) { return rising_key(video.segments[members[member]].start); });
    peers_.clear();
    if (video.labels) split_by_label(video, members, sorter);

    shape_ = TreeShape(count);
    min_start_.assign(shape_.size(), -kRemoved);
    max_start_.assign(shape_.size(), kRemoved);
    max_end_.assign(shape_.size(), kRemoved);
    positions_.resize(count);
    for (int32_t position = 0; position < count; ++position) {
      const Segment<T> segment = video.segments[members[order_[position]]];
      min_start_[position] = max_start_[position] = segment.start;
      max_end_[position] = segment.end;
      positions_[order_[position]] = position;
    }
    for (int level = 0; level + 1 < shape_.levels; ++level) {
      for (int32_t node = 0; node < shape_.nodes(level); ++node) {
        const int32_t first = shape_.first_child(level, node), summary = shape_.summary(level, node);
        min_start_[summary] = *std::min_element(&min_start_[first], &min_start_[first] + kFan);
        max_start_[summary] = largest_child(&max_start_[first]);
        max_end_[summary] = largest_child(&max_end_[first]);
      }
    }
    found_.resize(2 * size_t(shape_.nodes(0)));
  }

  const TreeShape& shape() const { return shape_; }
  int32_t member_at(int32_t position) const { return order_[position]; }
  int32_t position_of(int32_t member) const { return positions_[member]; }
  Segment<T> at(int32_t position) const { return {min_start_[position], max_end_[position]}; }
  bool holds(int32_t position) const { return max_end_[position] != kRemoved; }
  void remove(int32_t position) { max_end_[position] = kRemoved; }

  // The positions that share this one's label.
  Span peers(int32_t position) const {
    return peers_.empty() ? Span{0, int32_t(order_.size())} : peers_[position];
  }

  struct Blocks {
    int32_t *first, *last;
    int32_t* begin() const { return first; }
    int32_t* end() const { return last; }
  };

  // The blocks, in rising order, that may hold a peer with at least this IoU. Valid until the next search.
  Blocks search(Segment<T> segment, Span peers, T threshold) {
    int32_t *nodes = found_.data(), *children = nodes + shape_.nodes(0);
    if (segment.length() == 0) return {nodes, nodes};
    const Reach<T> reach(segment, threshold);
    const int32_t last_peer = peers.end - 1;
    int level =
        (31 - __builtin_clz((peers.begin ^ last_peer) | 1)) / kFanBits;  // the lowest to span them all
    int32_t* nodes_end = nodes;
    *nodes_end++ = peers.begin >> kFanBits * (level + 1);
    for (; level > 0; --level) {
      const int32_t first_child = peers.begin >> kFanBits * level, last_child = last_peer >> kFanBits * level;
      int32_t* children_end = children;
      for (const int32_t* node = nodes; node != nodes_end; ++node) {
        const int32_t base = *node * kFan;
        uint32_t hits = children_in_reach(level, *node, reach);
        hits &= ~0u << std::max(first_child - base, 0) & ~(~1u << std::min(last_child - base, kFan - 1));
        for_each_bit(hits, [&](int child) { *children_end++ = base + child; });
      }
      std::swap(nodes, children);
      nodes_end = children_end;
    }
    return {nodes, nodes_end};
  }

  // Calls update(position, IoUs with `segment`) for each vector of a block, with 0 in lanes that are not
  // peers. It returns a mask of the lanes to remove.
  template <class Update>
  KL_INLINE void update_block(int32_t block, Segment<T> segment, Span peers, Update update) {
    const Segment<V> chosen{splat<V>(segment.start), splat<V>(segment.end)};
    const T* starts = min_start_.data();
    T* ends = max_end_.data();
    const bool all_peers = peers_.empty();
    V latest = splat<V>(kRemoved);
    KL_UNROLL
    for (int32_t offset = 0; offset < kFan; offset += kLanes<V>) {
      const int32_t position = block * kFan + offset;
      const Segment<V> others{load<V>(starts + position), load<V>(ends + position)};
      V ious = iou(chosen, others);
      if (!all_peers) {
        const V lanes = lane_numbers<V>();
        ious = (lanes >= T(peers.begin - position)) & (lanes < T(peers.end - position)) ? ious : V{};
      }
      const V remaining = update(position, ious) ? splat<V>(kRemoved) : others.end;
      store(ends + position, remaining);
      latest = larger(latest, remaining);
    }
    ends[shape_.summary(0, block)] = largest_lane(latest);
  }

 private:
  void split_by_label(const Video<T>& video, const std::vector<int32_t>& members, IndexSorter& sorter) {
    const auto label_key = [&](int32_t member) {
      return IndexSorter::key_of_id(video.labels[members[member]]);
    };
    sorter.sort(order_, label_key);
    const int32_t count = int32_t(order_.size());
    for (Span run{0, 0}; run.end < count;) {
      run.begin = run.end;
      while (run.end < count && label_key(order_[run.end]) == label_key(order_[run.begin])) ++run.end;
      peers_.insert(peers_.end(), run.size(), run);
    }
  }

  KL_INLINE uint32_t children_in_reach(int level, int32_t node, const Reach<T>& reach) {
    const int32_t first = shape_.first_child(level, node);
    uint32_t hits = 0;
    KL_UNROLL
    for (int32_t i = 0; i < kFan; i += kLanes<V>) {
      hits |= lane_bits(reach.may_touch(load<V>(&min_start_[first + i]), load<V>(&max_start_[first + i]),
                                        load<V>(&max_end_[first + i])))
              << i;
    }
    // A wasted visit may be due to segments removed since: correct the summary that led here.
    if (!hits && level + 1 < shape_.levels)
      max_end_[shape_.summary(level, node)] = largest_child(&max_end_[first]);
    return hits;
  }

  TreeShape shape_;
  std::vector<T> min_start_, max_start_, max_end_;
  std::vector<int32_t> order_, positions_, found_;
  std::vector<Span> peers_;
};

}  // namespace kinelens::cpu::KL_ISA
