// Keeps track of the best candidate while soft-NMS lowers scores, in a tree shaped like the timeline's.
#pragma once

#include "cpu/timeline.h"

namespace kinelens::cpu::KL_ISA {

template <class T>
class Tournament {
 public:
  // Ties go to the lower member.
  template <class ScoreOf>
  void build(const Timeline<T>& timeline, int32_t count, ScoreOf score_of) {
    shape_ = timeline.shape();
    scores_.assign(shape_.size() + 1, Decay<T>::kGone);  // the extra entry is the root's summary
    members_.assign(shape_.size() + 1, 0);
    for (int32_t position = 0; position < count; ++position) {
      members_[position] = timeline.member_at(position);
      scores_[position] = score_of(members_[position]);
    }
    for (int level = 0; level < shape_.levels; ++level) {
      for (int32_t node = 0; node < shape_.nodes(level); ++node) play(level, node);
    }
  }

  T best_score() const { return scores_.back(); }
  int32_t best_member() const { return members_.back(); }

  // By position in the timeline. Changes take effect once their blocks are replayed.
  T* scores() { return scores_.data(); }

  // The blocks must be in rising order; the list is overwritten.
  void replay(int32_t* nodes, int32_t* end) {
    for (int level = 0; level < shape_.levels; ++level) {
      int32_t* parents_end = nodes;
      int32_t last_parent = -1;
      for (const int32_t* node = nodes; node != end; ++node) {
        play(level, *node);
        const int32_t parent = *node / kFan;
        *parents_end = parent;
        parents_end += parent != last_parent;
        last_parent = parent;
      }
      end = parents_end;
    }
  }

 private:
  KL_INLINE void play(int level, int32_t node) {
    using V = Vector<T>;
    const int32_t first = shape_.first_child(level, node), summary = shape_.summary(level, node);
    const T best = largest_child(&scores_[first]);
    scores_[summary] = best;
    if (best == Decay<T>::kGone) return;
    uint32_t tied = 0;
    KL_UNROLL
    for (int32_t i = 0; i < kFan; i += kLanes<V>)
      tied |= lane_bits(load<V>(&scores_[first + i]) == best) << i;
    int32_t winner = INT32_MAX;
    for_each_bit(tied, [&](int child) { winner = std::min(winner, members_[first + child]); });
    members_[summary] = winner;
  }

  TreeShape shape_;
  std::vector<T> scores_;
  std::vector<int32_t> members_;
};

}  // namespace kinelens::cpu::KL_ISA
