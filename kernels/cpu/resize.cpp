// From a box of a picture, or from a decoded frame's planes, to what an encoder is given.
#include "core/frame_math.h"
#include "core/jobs.h"
#include "cpu/band.h"
#include "cpu/threads.h"

namespace kinelens::cpu::KL_ISA {
namespace {

using Pixels = Vector<int32_t>;

// As wide as the shrinking demands, as Pillow's BILINEAR is.
Filter triangle_filter(double begin, double end, int32_t outputs, int32_t inputs) {
  const double step = (end - begin) / outputs, reach = std::max(step, 1.0);
  Filter filter(outputs, std::min(int32_t(std::ceil(2 * reach)), inputs));
  for (int32_t output = 0; output < outputs; ++output) {
    const double centre = begin + (output + 0.5) * step - 0.5;
    const int32_t first = std::clamp(int32_t(std::floor(centre - reach)) + 1, 0, inputs - filter.taps);
    for (int32_t tap = 0; tap < filter.taps; ++tap)
      filter.weights_of(output)[tap] = float(std::max(0.0, reach - std::abs(first + tap - centre)));
    filter.firsts[output] = first;
    filter.normalise(output);
  }
  return filter;
}

Filter cubic_filter(int32_t outputs, int32_t inputs) {
  Filter filter(outputs, std::min(CubicWindow(0, outputs, inputs).most_taps(), inputs));
  for (int32_t output = 0; output < outputs; ++output) {
    const CubicWindow window(output, outputs, inputs);
    const int32_t first = filter.firsts[output] = std::clamp(window.first(), 0, inputs - filter.taps);
    for (int32_t at = window.first(); at < window.first() + window.most_taps(); ++at)
      filter.weights_of(output)[std::clamp(at, 0, inputs - 1) - first] += window.weight(at);
    filter.normalise(output);
  }
  return filter;
}

// The first colour is in the lowest byte.
KL_INLINE Pixels packed(Rows first, Rows second, Rows third) {
  const auto bytes = [](Rows levels) { return __builtin_convertvector(rounded_level(levels), Pixels); };
  return bytes(first) | bytes(second) << 8 | bytes(third) << 16;
}

// Up to a band's worth of one column, whose pixels lie `stride` bytes apart. Writing four bytes is quicker,
// and does no harm if the next pixel is still to come.
template <int Bytes>
KL_INLINE void write_column(Pixels pixels, uint8_t* to, int64_t stride, int32_t rows) {
  int32_t lanes[kBandRows];
  memcpy(lanes, &pixels, sizeof pixels);
  for (int32_t row = 0; row < rows; ++row) memcpy(to + row * stride, &lanes[row], Bytes);
}

}  // namespace

void crop(const CropJob& job, int limit) {
  const Filter across = triangle_filter(job.box[0], job.box[2], job.output_width, job.width);
  const Filter down = triangle_filter(job.box[1], job.box[3], job.output_height, job.height);
  const int64_t left = int64_t(across.firsts.front()) * job.pixel_stride;
  const int64_t count = int64_t(across.firsts.back() + across.taps - 1) * job.pixel_stride + 3 - left;
  const double row_nanoseconds = 0.03 * count * (down.taps + 2) + 0.1 * job.output_width * (across.taps + 6);
  const int threads = threads_for(job.output_height * row_nanoseconds, limit);
  const int32_t bands = divide_up(job.output_height, kBandRows), red = job.reversed ? 2 : 0;
  parallel_for(threads, threads, [&](int64_t share) {
    Band band(count);
    for (int32_t number = share * bands / threads; number < (share + 1) * bands / threads; ++number) {
      const int32_t row = number * kBandRows, rows = smaller(kBandRows, job.output_height - row);
      band.blend_down(job.picture + left, job.row_stride, down, row);
      for (int32_t column = 0; column < job.output_width; ++column) {
        const auto colour = [&](int32_t at) {
          return band.blend_across(across, column, at - left, job.pixel_stride);
        };
        const Pixels pixels = packed(colour(red), colour(1), colour(2 - red));
        uint8_t* const top = job.output + row * job.output_row_stride + 3 * column;
        if (column + 1 < job.output_width) {
          write_column<4>(pixels, top, job.output_row_stride, rows);
        } else {
          write_column<3>(pixels, top, job.output_row_stride, rows);
        }
      }
    }
  });
}

void scale(const FrameJob& job) {
  const auto& [y, u, v] = job.planes;
  const Filter luma_down = cubic_filter(job.height, y.height), luma_across = cubic_filter(job.width, y.width);
  const Filter chroma_down = cubic_filter(job.height, u.height);
  const Filter chroma_across = cubic_filter(job.chroma_width(), u.width);
  const bool alternate = u.step == 2;
  Band luma(y.width), blue(int64_t(u.width) * u.step), red(alternate ? 0 : v.width);
  for (int32_t row = 0; row < job.height; row += kBandRows) {
    luma.blend_down(y.data, y.row_stride, luma_down, row);
    blue.blend_down(u.data, u.row_stride, chroma_down, row);
    if (!alternate) red.blend_down(v.data, v.row_stride, chroma_down, row);
    Rows blueness{}, redness{};
    for (int32_t column = 0; column < job.width; ++column) {
      if (!job.coarse || column % 2 == 0) {
        blueness = blue.blend_across(chroma_across, column >> job.coarse, 0, u.step);
        redness = (alternate ? blue : red).blend_across(chroma_across, column >> job.coarse, alternate, v.step);
      }
      const Rgb<Rows> rgb = rgb_of(job, luma.blend_across(luma_across, column, 0, 1), blueness, redness);
      const int64_t place = job.place_of(row, column);
      write_column<3>(packed(rgb.red, rgb.green, rgb.blue), job.output + place,
                   job.place_of(row + 1, column) - place, smaller(kBandRows, job.height - row));
    }
  }
}

}  // namespace kinelens::cpu::KL_ISA
