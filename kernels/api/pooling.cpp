#include <cstdlib>

#include "api/checks.h"
#include "core/box_math.h"
#include "cpu/kernels.h"
#include "cuda/kernels.h"

namespace kinelens {
namespace {

constexpr int64_t kMaxOutputValues = INT32_MAX, kMaxBinsPerSide = 1 << 16, kMaxSamplingRatio = 1024;
constexpr int64_t kMaxTimelineRows = 1 << 30;

void check_features(const Array& features, int64_t longest_first_side) {
  check_dtype("features", features, {DType::kFloat32, DType::kFloat16});
  for (int i = 0; i < features.shape.dimensions; ++i) {
    const int64_t limit = i ? kMaxRows : longest_first_side;
    if (features.shape.sizes[i] > limit) {
      refuse("features has size ", features.shape.sizes[i], " in dimension ", i, ", over the limit of ",
             limit);
    }
  }
}

void check_box_values(const PoolJob& job) {
  for (int32_t row = 0; row < job.region_count; ++row) {
    const Box box = read_box(job, row);
    if (box.valid(job.features.images)) continue;
    const auto value = [&](int column) { return job.regions.at<double>(row, column); };
    if (!box.has_image(job.features.images)) {
      refuse("boxes[", row, "] has batch index ", value(0), ", but features has a batch of ",
             job.features.images, ": the index must be a whole number from 0 and below that");
    }
    refuse("boxes[", row, "] is (", value(1), ", ", value(2), ", ", value(3), ", ", value(4), "): ",
           box.in_range() ? "x1 and y1 must not be less than x0 and y0"
                          : "coordinates must be finite and at most 1e9 in size after scaling");
  }
}

// The stride of a dimension of size 1 is arbitrary, so it counts only when there is nothing else to go by.
bool is_channels_last(const FeatureMaps& maps) {
  const int64_t pixel_stride = maps.width > 1 || maps.height == 1 ? maps.column_stride : maps.row_stride;
  return maps.channels > 1 && std::llabs(maps.channel_stride) < std::llabs(pixel_stride);
}

void run(Context& context, PoolJob& job, Device device, const Shape& shape, const char* size_arguments) {
  const FeatureMaps& maps = job.features;
  const double bins = double(job.bin_rows) * job.bin_columns;
  const double values = bins * job.region_count * maps.channels;
  if (values > kMaxOutputValues || bins > kMaxOutputValues) {
    refuse(size_arguments, " ask for ", larger(values, bins), " values, over the limit of ", kMaxOutputValues,
           ": ask for fewer, or split the call");
  }
  job.output = context.add_result(maps.dtype, shape, job.channels_last && shape.dimensions == 4);
  if (values == 0) return;
  if (device.cuda) return cuda::pool(job, cuda::Queue(context, device));
  const bool small =
      values < 5e3 && double(maps.height) * maps.width * maps.channels * job.region_count < 1e5;
  run_on_cpu(context, small, [&] { cpu::kernels().pool(job, context.threads); });
}

void pool_boxes(Context& context, Pooling pooling, const Array& features, const Array& boxes,
                const BoxSettings& settings) {
  check_shape("features", features, {kAny, kAny, kAny, kAny}, "(N, C, H, W)");
  check_features(features, kMaxRows);
  const int64_t *sizes = features.shape.sizes, *strides = features.strides;
  if (sizes[2] == 0 || sizes[3] == 0) refuse("features must have a height and a width of at least 1");
  check_between("output_size", double(settings.output_height), 1, kMaxBinsPerSide);
  check_between("output_size", double(settings.output_width), 1, kMaxBinsPerSide);
  check_between("spatial_scale", settings.spatial_scale, 1e-30, 1e30);
  check_between("sampling_ratio", double(settings.sampling_ratio), -kMaxSamplingRatio, kMaxSamplingRatio);

  PoolJob job{};
  job.pooling = pooling;
  job.features = {features.data,     features.dtype, int32_t(sizes[0]), int32_t(sizes[1]), int32_t(sizes[2]),
                  int32_t(sizes[3]), strides[0],     strides[1],        strides[2],        strides[3]};
  job.regions =
      checked_table("boxes", boxes, 5, "(K, 5), rows of (batch index, x0, y0, x1, y1)",
                    {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kInt32, DType::kInt64});
  job.region_count = int32_t(boxes.shape.sizes[0]);
  job.bin_rows = int32_t(settings.output_height);
  job.bin_columns = int32_t(settings.output_width);
  job.spatial_scale = float(settings.spatial_scale);
  job.sampling_ratio = int32_t(settings.sampling_ratio);
  job.aligned = settings.aligned;
  job.channels_last = is_channels_last(job.features);
  if (job.region_count > 0) check_same_device("boxes", boxes, "features", features);
  if (!features.device.cuda) check_box_values(job);
  run(context, job, features.device, {4, {job.region_count, sizes[1], job.bin_rows, job.bin_columns}},
      "boxes and output_size");
}

Pooling time_pooling(const std::string& mode) {
  if (mode == "nearest") return Pooling::kTimeNearest;
  if (mode == "linear") return Pooling::kTimeLinear;
  if (mode == "mean") return Pooling::kTimeMean;
  if (mode == "max") return Pooling::kTimeMax;
  refuse("mode must be 'nearest', 'linear', 'mean' or 'max', got '", mode, "'");
}

}  // namespace

void roi_pool(Context& context, const Array& features, const Array& boxes, const BoxSettings& settings) {
  pool_boxes(context, Pooling::kBoxMax, features, boxes, settings);
}

void roi_align(Context& context, const Array& features, const Array& boxes, const BoxSettings& settings) {
  pool_boxes(context, Pooling::kBoxAlign, features, boxes, settings);
}

void temporal_roi_pool(Context& context, const Array& features, const Array& segments, int64_t samples,
                       const std::string& mode) {
  check_shape("features", features, {kAny, kAny}, "(T, C)");
  check_features(features, kMaxTimelineRows);
  check_between("samples", double(samples), 1, kMaxRows);
  const int32_t rows = int32_t(features.shape.sizes[0]), channels = int32_t(features.shape.sizes[1]);

  PoolJob job{};
  job.pooling = time_pooling(mode);
  job.features = {features.data,      features.dtype, 1, channels, 1, rows, 0, features.strides[1], 0,
                  features.strides[0]};
  job.regions = checked_segments(segments);
  job.region_count = int32_t(segments.shape.sizes[0]);
  job.bin_rows = 1;
  job.bin_columns = int32_t(samples);
  job.channels_last = true;
  if (job.region_count > 0) check_same_device("segments", segments, "features", features);
  if (!features.device.cuda) check_segment_values(job.regions, job.region_count);
  run(context, job, features.device, {3, {job.region_count, samples, channels}}, "segments and samples");
}

}  // namespace kinelens
