// Splits a pooling job into tasks. For each image it either reads the features where they lie, or first
// copies a slab of channels into channels-last order, small enough to stay in cache while every region reads
// it.
#include <algorithm>
#include <memory>
#include <numeric>

#include "cpu/copy_matrix.h"
#include "cpu/pool_plans.h"
#include "cpu/pool_region.h"
#include "cpu/threads.h"

namespace kinelens::cpu::KL_ISA {
namespace {

constexpr int32_t kSlabChannels = 64;
constexpr int64_t kSlabFloats = 1 << 20;

// Cache-aligned floats. A thread keeps a small buffer between calls, since fresh pages cost more than
// pooling.
class Scratch {
 public:
  explicit Scratch(size_t floats) {
    static thread_local std::vector<Line> kept;
    const size_t lines = divide_up<size_t>(floats, 16);
    if (floats > 2 * kSlabFloats) {
      own_.reset(new Line[lines]);
    } else if (kept.size() < lines) {
      kept = std::vector<Line>(lines);
    }
    data = reinterpret_cast<float*>(own_ ? own_.get() : kept.data());
  }

  float* data;

 private:
  struct alignas(64) Line {
    float values[16];
  };
  std::unique_ptr<Line[]> own_;
};

struct Task {
  Span regions;  // positions in the order by image
  Span channels;
  bool use_slab;
};

template <class Plan, class Element>
class Pooler {
 public:
  explicit Pooler(const PoolJob& job)
      : job_(job),
        maps_(job.features),
        plan_(job),
        order_(job.region_count),
        adjacent_(maps_.channel_stride == 1 && maps_.channels >= 4 &&
                  (job.channels_last || job.bins() == 1)) {
    std::iota(order_.begin(), order_.end(), 0);
    const auto by_image = [&](int32_t a, int32_t b) { return image_of(a) < image_of(b); };
    if (maps_.images > 1) std::stable_sort(order_.begin(), order_.end(), by_image);
  }

  void run(int thread_limit) {
    const double total = nanoseconds({0, job_.region_count}, footprint({0, job_.region_count}));
    const int threads = threads_for(total, thread_limit);
    for (Span regions{0, 0}; regions.end < job_.region_count;) {
      regions.begin = regions.end;
      const int32_t image = image_of(order_[regions.begin]);
      while (regions.end < job_.region_count && image_of(order_[regions.end]) == image) ++regions.end;
      add_tasks(regions, threads / total, threads > 1);
    }
    parallel_for(int64_t(tasks_.size()), threads, [&](int64_t index) {
      const Task& task = tasks_[index];
      task.use_slab ? pool_from_slab(task) : pool_in_place(task);
    });
  }

 private:
  int32_t image_of(int32_t region) const { return maps_.images > 1 ? plan_.footprint(region).image : 0; }

  Footprint footprint(Span regions) const {
    Footprint total;
    for (int32_t i = regions.begin; i < regions.end; ++i) total.add(plan_.footprint(order_[i]));
    return total;
  }

  // A rough cost, good enough to choose a number of threads.
  double nanoseconds(Span regions, const Footprint& footprint) const {
    const double accesses = footprint.reads + 4.0 * regions.size() * job_.bins();
    return accesses * (1 + maps_.channels * (adjacent_ ? 0.04 : 0.08));
  }

  bool slab_pays(const Footprint& footprint) const {
    if (adjacent_ || maps_.channels < 3 || footprint.reads == 0) return false;
    if (maps_.channels < 8 && job_.pooling == Pooling::kBoxMax)
      return false;  // vectors run along rows instead
    const bool copies_quickly =
        maps_.channels >= 8 && (maps_.column_stride == 1 || maps_.channel_stride == 1);
    return footprint.reads > double(footprint.area()) * (copies_quickly ? 0.5 : 4);
  }

  void add_tasks(Span regions, double threads_per_nanosecond, bool shared) {
    const Footprint all = footprint(regions);
    const bool use_slab = slab_pays(all);
    // Several tasks a thread even out their sizes; but every task that uses a slab has to fill its own.
    const double threads = nanoseconds(regions, all) * threads_per_nanosecond;
    const int32_t wanted = shared ? int32_t(std::ceil(threads * (use_slab ? 1 : 8))) : 1;

    int32_t width = maps_.channels;
    if (use_slab) {
      width = kSlabChannels;
      const auto too_few = [&] { return divide_up(maps_.channels, width) < wanted; };
      while (width > 16 && (all.area() * width > kSlabFloats || too_few())) width /= 2;
    } else if (regions.size() < wanted && maps_.channels % 256 == 0) {
      width = 256;
    }
    const int32_t parts = clamped(divide_up(wanted, divide_up(maps_.channels, width)), 1, regions.size());
    const auto edge = [&](int64_t part) { return regions.begin + int32_t(part * regions.size() / parts); };
    for (int32_t channel = 0; channel < maps_.channels; channel += width) {
      const Span channels{channel, std::min(channel + width, maps_.channels)};
      for (int32_t part = 0; part < parts; ++part) {
        tasks_.push_back({{edge(part), edge(part + 1)}, channels, use_slab});
      }
    }
  }

  Source<Element> source_of(const Task& task) const {
    const int64_t origin = image_of(order_[task.regions.begin]) * maps_.image_stride +
                           task.channels.begin * maps_.channel_stride;
    return {static_cast<const Element*>(maps_.data),
            origin,
            maps_.row_stride,
            maps_.column_stride,
            maps_.channel_stride,
            task.channels.size()};
  }

  Target<Element> target_of(const Task& task, int32_t region) const {
    const int64_t bin_stride = job_.channels_last ? maps_.channels : 1;
    const int64_t channel_stride = job_.channels_last ? 1 : job_.bins();
    Element* data = static_cast<Element*>(job_.output) + int64_t(region) * job_.bins() * maps_.channels;
    return {data + task.channels.begin * channel_stride, bin_stride, channel_stride, job_.bin_rows,
            job_.bin_columns};
  }

  void pool_in_place(const Task& task) const {
    const Source<Element> source = source_of(task);
    for (int32_t i = task.regions.begin; i < task.regions.end; ++i) {
      const auto region = plan_.region(order_[i]);
      const Target<Element> target = target_of(task, order_[i]);
      adjacent_ ? pool_adjacent_channels(region, source, target)
                : pool_strided_channels(region, source, target);
    }
  }

  void pool_from_slab(const Task& task) const {
    const Footprint part = footprint(task.regions);
    if (part.area() == 0) return pool_in_place(task);
    const int32_t channels = task.channels.size(), bins = job_.bins();
    const int32_t width =
        channels <= 4 ? 4 : divide_up(channels, kLanes<Vector<float>>) * kLanes<Vector<float>>;
    const Scratch scratch((part.area() + bins) * width);
    float* const slab = scratch.data;
    float* const pooled = slab + part.area() * width;
    if (channels < width) std::fill(slab, pooled, 0.0f);

    const Source<Element> source = source_of(task);
    const int64_t row_stride = int64_t(part.columns.size()) * width;
    for (int32_t y = part.rows.begin; y < part.rows.end; ++y) {
      const int64_t offset =
          source.origin + y * source.row_stride + part.columns.begin * source.column_stride;
      copy_matrix(source.data + offset, source.column_stride, source.channel_stride,
                  slab + (y - part.rows.begin) * row_stride, width, part.columns.size(), channels);
    }

    const int64_t origin = -(part.rows.begin * row_stride + int64_t(part.columns.begin) * width);
    for (int32_t i = task.regions.begin; i < task.regions.end; ++i) {
      pool_adjacent_channels(plan_.region(order_[i]),
                             Source<float>{slab, origin, row_stride, width, 1, width},
                             Target<float>{pooled, width, 1, job_.bin_rows, job_.bin_columns});
      const Target<Element> target = target_of(task, order_[i]);
      if (job_.channels_last) {
        copy_matrix(pooled, width, 1, target.data, target.bin_stride, bins, channels);
      } else {
        copy_matrix(pooled, 1, width, target.data, target.channel_stride, channels, bins);
      }
    }
  }

  const PoolJob& job_;
  const FeatureMaps& maps_;
  const Plan plan_;
  std::vector<int32_t> order_;
  std::vector<Task> tasks_;
  const bool adjacent_;  // channels are adjacent in both the features and the output
};

template <class Plan>
void pool_with(const PoolJob& job, int threads) {
  if (job.features.dtype == DType::kFloat16) return Pooler<Plan, Half>(job).run(threads);
  Pooler<Plan, float>(job).run(threads);
}

}  // namespace

void pool(const PoolJob& job, int threads) {
  if (job.pooling == Pooling::kBoxMax) return pool_with<MaxPlan>(job, threads);
  if (job.pooling == Pooling::kBoxAlign) return pool_with<AlignPlan>(job, threads);
  pool_with<TimePlan>(job, threads);
}

}  // namespace kinelens::cpu::KL_ISA
