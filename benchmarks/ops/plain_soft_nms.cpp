// The textbook Gaussian soft-NMS: pick the best, decay all the others, repeat.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

// Makes at most `max_picks` picks, and returns how many it made.
extern "C" int64_t plain_soft_nms(const float* segments, const float* scores, int64_t count, float sigma,
                                  float min_score, int64_t max_picks, int64_t* indices, float* new_scores) {
  struct Candidate {
    float start, end, score;
    int32_t index;
  };
  std::vector<Candidate> left;
  left.reserve(count);
  for (int32_t i = 0; i < count; ++i) {
    if (scores[i] >= min_score) left.push_back({segments[2 * i], segments[2 * i + 1], scores[i], i});
  }
  int64_t picks = 0;
  for (; !left.empty() && picks < max_picks; ++picks) {
    const Candidate best = *std::max_element(
        left.begin(), left.end(), [](const Candidate& a, const Candidate& b) { return a.score < b.score; });
    indices[picks] = best.index;
    new_scores[picks] = best.score;
    size_t remaining = 0;
    for (Candidate other : left) {
      const float shared = std::max(0.0f, std::min(best.end, other.end) - std::max(best.start, other.start));
      const float iou = shared / ((best.end - best.start) + (other.end - other.start) - shared);
      other.score *= std::exp(-iou * iou / sigma);
      if (other.index != best.index && other.score >= min_score) left[remaining++] = other;
    }
    left.resize(remaining);
  }
  return picks;
}
