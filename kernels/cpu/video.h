// The candidates of NMS as dense arrays, split by video.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/nms_math.h"
#include "cpu/simd.h"
#include "cpu/sort.h"

namespace kinelens::cpu::KL_ISA {

template <class T>
struct Video {
  const Segment<T>* segments;
  const T* scores;
  const int64_t* labels;  // may be null
  int32_t count;
};

// Borrows the caller's arrays where their type and order allow, and copies them otherwise.
template <class T>
class Videos {
 public:
  Videos(const Candidates& candidates) {
    const int32_t count = candidates.count;
    const Table& groups = candidates.groups;
    if (groups) {
      order_.resize(count);
      std::iota(order_.begin(), order_.end(), 0);
      IndexSorter().sort(order_, [&](int32_t row) { return IndexSorter::key_of_id(groups.id(row)); });
      for (int32_t i = 1; i < count; ++i) {
        if (groups.id(order_[i]) != groups.id(order_[i - 1])) ends_.push_back(i);
      }
    }
    ends_.push_back(count);

    const DType dtype = sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
    const Table &segments = candidates.segments, &scores = candidates.scores, &labels = candidates.labels;
    all_.count = count;
    all_.segments =
        dense(segments, segments.dtype == dtype && segments.row_stride == 2 && segments.column_stride == 1,
              segments_, [&](int32_t row) { return read_segment<T>(segments, row); });
    all_.scores = dense(scores, scores.dtype == dtype && scores.row_stride == 1, scores_,
                        [&](int32_t row) { return scores.at<T>(row); });
    all_.labels = dense(labels, labels.dtype == DType::kInt64 && labels.row_stride == 1, labels_,
                        [&](int32_t row) { return labels.id(row); });
  }

  bool valid() const {
    int32_t faults = kNoFault;
    for (int32_t i = 0; i < all_.count; ++i) {
      faults |= faults_of<T>({all_.segments[i].start, all_.segments[i].end}, all_.scores[i]);
    }
    return faults == kNoFault;
  }

  int32_t size() const { return int32_t(ends_.size()); }

  // A place is a position among the candidates of all videos, one video after another.
  Span places(int32_t video) const { return {video ? ends_[video - 1] : 0, ends_[video]}; }
  int32_t row_at(int32_t place) const { return order_.empty() ? place : order_[place]; }

  Video<T> operator[](int32_t video) const {
    const Span span = places(video);
    return {all_.segments + span.begin, all_.scores + span.begin,
            all_.labels ? all_.labels + span.begin : nullptr, span.size()};
  }

 private:
  template <class Value, class Read>
  const Value* dense(const Table& table, bool is_dense, std::vector<Value>& copy, Read read) {
    if (!table || (is_dense && order_.empty())) return static_cast<const Value*>(table.data);
    copy.resize(all_.count);
    for (int32_t place = 0; place < all_.count; ++place) copy[place] = read(row_at(place));
    return copy.data();
  }

  Video<T> all_;
  std::vector<int32_t> order_, ends_;
  std::vector<Segment<T>> segments_;
  std::vector<T> scores_;
  std::vector<int64_t> labels_;
};

// The best candidates of a video, in rising order of index. Every other candidate ranks below them all.
template <class T>
class Shortlist {
 public:
  std::vector<int32_t> indices;

  // Takes roughly `wanted` candidates, judging the cut from a sample so that one pass over the scores is
  // enough.
  void choose(const Video<T>& video, int64_t wanted) {
    complete_ = 2 * wanted >= video.count;
    indices.resize(complete_ ? video.count : 0);
    if (complete_) return std::iota(indices.begin(), indices.end(), 0);

    // About 32 samples should beat the cut, unless so fine a sample would cost more than a longer list.
    const int32_t stride = std::max(int32_t(wanted / 32), int32_t(std::sqrt(video.count) / 10) + 1);
    const auto ranks_higher = [](const Rank& a, const Rank& b) {
      return outranks(a.score, a.index, b.score, b.index);
    };
    sample_.resize(video.count / stride);
    for (uint32_t i = 0; i < sample_.size(); ++i) {
      // The jitter keeps the sample from falling in step with anchors that repeat their scales.
      const int32_t index = int32_t(i * stride + (uint64_t(i * 2654435761u) * stride >> 32));
      sample_[i] = {video.scores[index], index};
    }
    const auto cut = sample_.begin() + wanted / stride + 1;
    std::nth_element(sample_.begin(), cut, sample_.end(), ranks_higher);
    cut_ = *cut;

    using V = Vector<T>;
    indices.reserve(2 * wanted);
    const auto consider = [&](int32_t index) {
      if (beats_the_rest(video.scores[index], index)) indices.push_back(index);
    };
    int32_t first = 0;
    for (; first + kLanes<V> <= video.count; first += kLanes<V>) {
      const V scores = load<V>(video.scores + first);
      const uint32_t lanes =
          first <= cut_.index ? lane_bits(scores >= cut_.score) : lane_bits(scores > cut_.score);
      for_each_bit(lanes, [&](int lane) { consider(first + lane); });
    }
    for (; first < video.count; ++first) consider(first);
  }

  bool complete() const { return complete_; }

  // Does a candidate with this score rank above all that were left out?
  bool beats_the_rest(T score, int32_t index) const {
    return complete_ || outranks(score, index, cut_.score, cut_.index);
  }

 private:
  struct Rank {
    T score;
    int32_t index;
  };
  std::vector<Rank> sample_;
  Rank cut_{};
  bool complete_ = true;
};

}  // namespace kinelens::cpu::KL_ISA
