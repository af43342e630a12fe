#include "api/checks.h"
#include "cpu/kernels.h"
#include "cuda/kernels.h"

namespace kinelens {
namespace {

constexpr int64_t kLongestPlane = 1 << 16, kLongestPicture = 1 << 12;

void check_bytes(const char* name, const Array& array, std::initializer_list<int64_t> sizes,
                 const char* described, int64_t longest, const Array& first) {
  check_dense(name, array, sizes, described, DType::kUInt8);
  check_same_device(name, array, "the first array", first);
  for (int i = 0; i < 2; ++i) {
    if (array.shape.sizes[i] < 1 || array.shape.sizes[i] > longest)
      refuse(name, " must have sides from 1 to ", longest, ", got ", array.shape.sizes[i]);
  }
}

// A decoder pads each row.
void check_plane(const char* name, Array plane, std::initializer_list<int64_t> sizes, const char* described,
                 const Array& luma) {
  check_shape(name, plane, sizes, described);
  plane.strides[0] = plane.shape.sizes[1] * (sizes.size() == 3 ? 2 : 1);
  check_bytes(name, plane, sizes, described, kLongestPlane, luma);
}

Plane plane_of(const Array& array, int offset = 0, int step = 1) {
  return {static_cast<const uint8_t*>(array.data) + offset, int32_t(array.shape.sizes[0]),
          int32_t(array.shape.sizes[1]), step, array.strides[0]};
}

void check_rows_of_pixels(const char* name, const Array& array, int64_t widest_pixel, int64_t longest) {
  check_shape(name, array, {kAny, kAny, 3}, "(height, width, 3)");
  check_dtype(name, array, {DType::kUInt8});
  for (int i = 0; i < 2; ++i) check_between("a side", double(array.shape.sizes[i]), 1, double(longest));
  const int64_t pixel = array.shape.sizes[1] > 1 ? array.strides[1] : 3;
  if (array.device.cuda || array.strides[2] != 1 || pixel < 3 || pixel > widest_pixel)
    refuse(name, " must be on the CPU, with the pixels of each row packed together");
}

}  // namespace

void scale_frame(Context& context, const FrameArrays& frame, const Array& output,
                 const FrameSettings& settings) {
  const Array &luma = frame.luma, &u = frame.u;
  check_plane("luma", luma, {kAny, kAny}, "(H, W)", luma);
  check_bytes("output", output, {kAny, kAny, 3}, "(height, width, 3)", kLongestPicture, luma);
  FrameJob job{};
  job.planes[0] = plane_of(luma);
  if (frame.v) {
    check_plane("u", u, {kAny, kAny}, "(h, w)", luma);
    check_plane("v", *frame.v, {u.shape.sizes[0], u.shape.sizes[1]}, "(h, w), as u has", luma);
    job.planes[1] = plane_of(u), job.planes[2] = plane_of(*frame.v);
  } else {
    check_plane("u", u, {kAny, kAny, 2}, "(h, w, 2) if there is no v", luma);
    job.planes[1] = plane_of(u, 0, 2), job.planes[2] = plane_of(u, 1, 2);
  }
  check_between("red_weight", settings.red_weight, 0.01, 0.45);
  check_between("blue_weight", settings.blue_weight, 0.01, 0.45);
  job.height = int32_t(output.shape.sizes[settings.transposed]);
  job.width = int32_t(output.shape.sizes[!settings.transposed]);
  job.transposed = settings.transposed, job.flip_rows = settings.flip_rows;
  job.flip_columns = settings.flip_columns, job.full_range = settings.full_range,
  job.coarse = settings.coarse;
  job.red_weight = float(settings.red_weight), job.blue_weight = float(settings.blue_weight);
  job.output = static_cast<uint8_t*>(output.data);
  if (luma.device.cuda) return cuda::scale_frame(job, cuda::Queue(context, luma.device));
  const auto scale = cpu::kernels().scale;
  context.run_unlocked([&] { scale(job); });
}

void crop_picture(Context& context, const Array& picture, const std::array<double, 4>& box,
                  const Array& output, bool reversed) {
  check_rows_of_pixels("picture", picture, 4, kLongestPlane);
  check_rows_of_pixels("output", output, 3, kLongestPicture);
  const int32_t height = int32_t(picture.shape.sizes[0]), width = int32_t(picture.shape.sizes[1]);
  for (int i = 0; i < 4; ++i) check_between("box", box[i], i < 2 ? 0 : box[i - 2], i % 2 ? height : width);
  const CropJob job{static_cast<const uint8_t*>(picture.data),
                    height,
                    width,
                    width > 1 ? int32_t(picture.strides[1]) : 3,
                    picture.strides[0],
                    {box[0], box[1], box[2], box[3]},
                    reversed,
                    static_cast<uint8_t*>(output.data),
                    int32_t(output.shape.sizes[0]),
                    int32_t(output.shape.sizes[1]),
                    output.strides[0]};
  const auto crop = cpu::kernels().crop;
  context.run_unlocked([&] { crop(job, context.threads); });
}

void picture_difference(Context& context, const Array& picture, const Array& previous, const Array& output) {
  check_bytes("picture", picture, {kAny, kAny, 3}, "(height, width, 3)", kLongestPicture, picture);
  const int64_t height = picture.shape.sizes[0], width = picture.shape.sizes[1];
  check_bytes("previous", previous, {height, width, 3}, "like the picture's", kLongestPicture, picture);
  check_bytes("output", output, {height, width, 3}, "like the picture's", kLongestPicture, picture);
  const DifferenceJob job{static_cast<const uint8_t*>(picture.data),
                          static_cast<const uint8_t*>(previous.data), static_cast<uint8_t*>(output.data),
                          int32_t(height * width * 3)};
  if (picture.device.cuda) return cuda::difference(job, cuda::Queue(context, picture.device));
  const auto [now, before, change, count] = job;
  for (int32_t at = 0; at < count; ++at) change[at] = difference_of(now[at], before[at]);
}

}  // namespace kinelens
