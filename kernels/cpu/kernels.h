// The CPU kernels. They are compiled once for each instruction set, in the namespace KL_ISA.
#pragma once

#include <string>
#include <vector>

#include "core/frame_math.h"
#include "core/jobs.h"

namespace kinelens::cpu {

struct Pick {
  int32_t index;
  double score;
};

struct Kernels {
  const char* instruction_set;
  // The regions must be valid.
  void (*pool)(const PoolJob& job, int threads);
  // These two do nothing and return false if a segment or a score is invalid.
  bool (*nms)(const NmsJob& job, int threads, std::vector<Pick>& picks);
  bool (*vote)(const VoteJob& job, int threads);
  void (*crop)(const CropJob& job, int threads);
  void (*scale)(const FrameJob& job);
};

// The best build that this processor runs, unless the environment variable KINELENS_CPU names another.
const Kernels& kernels();

// The builds that this processor runs, best first.
std::vector<std::string> instruction_sets();

}  // namespace kinelens::cpu
