#include <cstdlib>
#include <stdexcept>

#include "cpu/kernels.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace kinelens::cpu {

#define KL_DECLARE_BUILD(name)                                     \
  namespace name {                                                 \
  void pool(const PoolJob&, int);                                  \
  bool nms(const NmsJob&, int, std::vector<Pick>&);                \
  bool vote(const VoteJob&, int);                                  \
  void crop(const CropJob&, int);                                  \
  void scale(const FrameJob&);                                     \
  constexpr Kernels kKernels{#name, pool, nms, vote, crop, scale}; \
  }

#if defined(__x86_64__)
KL_DECLARE_BUILD(avx512)
KL_DECLARE_BUILD(avx2)
KL_DECLARE_BUILD(sse2)
#elif defined(__aarch64__)
KL_DECLARE_BUILD(neon)
#else
KL_DECLARE_BUILD(generic)
#endif

namespace {

std::vector<const Kernels*> supported_builds() {
#if defined(__x86_64__)
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  if (!has_f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
    return {&sse2::kKernels};
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512bw")) {
    return {&avx2::kKernels, &sse2::kKernels};
  }
  return {&avx512::kKernels, &avx2::kKernels, &sse2::kKernels};
#elif defined(__aarch64__)
  return {&neon::kKernels};
#else
  return {&generic::kKernels};
#endif
}

const Kernels& choose_build() {
  const char* wanted = std::getenv("KINELENS_CPU");
  std::string names;
  for (const Kernels* build : supported_builds()) {
    if (!wanted || !*wanted || std::string(wanted) == build->instruction_set) return *build;
    names += std::string(names.empty() ? "" : ", ") + build->instruction_set;
  }
  throw std::invalid_argument("KINELENS_CPU is '" + std::string(wanted) + "', but this processor runs only " +
                              names + ": name one of those, or unset it");
}

}  // namespace

const Kernels& kernels() {
  static const Kernels& chosen = choose_build();
  return chosen;
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Kernels* build : supported_builds()) names.emplace_back(build->instruction_set);
  return names;
}

}  // namespace kinelens::cpu
