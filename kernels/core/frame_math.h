// From a decoded frame's planes to an encoder's picture: a bicubic resize, down and then across, and YUV to
// RGB. It follows FFmpeg's scaler, which makes the pictures from rarer formats.
#pragma once

#include "core/portable.h"

namespace kinelens {

// Rows of `width` samples, each `step` bytes from the last: 2 where U and V alternate.
struct Plane {
  const uint8_t* data;
  int32_t height, width, step;
  int64_t row_stride;
};

struct FrameJob {
  Plane planes[3];
  // Those of the picture before it is turned upright.
  int32_t height, width;
  bool transposed, flip_rows, flip_columns;
  float red_weight, blue_weight;  // in luma
  bool full_range;
  bool coarse;       // as FFmpeg treats subsampled colour: every two pixels share theirs
  float* shortened;  // on a GPU, (height, columns()): the three planes side by side, resized downwards only
  uint8_t* output;   // dense, upright RGB

  KL_INLINE int32_t columns() const { return planes[0].width + 2 * planes[1].width; }
  KL_INLINE int32_t chroma_width() const { return divide_up(width, 1 + coarse); }

  // Where in the output a pixel's bytes begin.
  KL_INLINE int64_t place_of(int32_t row, int32_t column) const {
    const int32_t rows = transposed ? width : height, columns = transposed ? height : width;
    const int32_t down = transposed ? column : row, along = transposed ? row : column;
    return 3 * (int64_t(flip_rows ? rows - 1 - down : down) * columns +
                (flip_columns ? columns - 1 - along : along));
  }
};

// Keys' cubic, with the sharpness of 0.6 that FFmpeg gives it.
KL_INLINE float cubic(float distance) {
  const float x = fabsf(distance);
  if (x < 1) return (1.4f * x - 2.4f) * x * x + 1;
  return x < 2 ? ((3 - 0.6f * x) * x - 4.8f) * x + 2.4f : 0;
}

// What sample `place` of `to` reads from a line of `from` samples. Shrinking widens it.
struct CubicWindow {
  KL_INLINE CubicWindow(int32_t place, int32_t to, int32_t from) {
    const float ratio = float(from) / float(to);
    width = larger(ratio, 1.0f), unit = 1 / width, centre = (float(place) + 0.5f) * ratio - 0.5f;
  }

  KL_INLINE int32_t first() const { return int32_t(floorf(centre - 2 * width)) + 1; }
  KL_INLINE int32_t most_taps() const { return int32_t(ceilf(4 * width)); }
  KL_INLINE float weight(int32_t at) const { return cubic((float(at) - centre) * unit); }

  float width, unit, centre;
};

// The line's ends repeat.
template <class Read>
KL_INLINE float resample(int32_t place, int32_t to, int32_t from, Read read) {
  const CubicWindow window(place, to, from);
  float sum = 0, weights = 0;
  for (int32_t at = window.first(), end = at + window.most_taps(); at < end; ++at) {
    const float weight = window.weight(at);
    sum += weight * read(clamped(at, 0, from - 1));
    weights += weight;
  }
  return sum / weights;
}

KL_INLINE void shorten_column(const FrameJob& job, int32_t row, int32_t column) {
  const int32_t past_luma = column - job.planes[0].width, past_u = past_luma - job.planes[1].width;
  const Plane plane = past_luma < 0 ? job.planes[0] : past_u < 0 ? job.planes[1] : job.planes[2];
  const int32_t own = past_luma < 0 ? column : past_u < 0 ? past_luma : past_u;
  job.shortened[int64_t(row) * job.columns() + column] =
      resample(row, job.height, plane.height,
               [&](int32_t at) { return float(plane.data[at * plane.row_stride + own * plane.step]); });
}

// In limited range, FFmpeg's look-up tables lose a little over a level of luma to rounding.
constexpr float kCoarseBlack = 17.15f;

// Cutting off its fraction gives the nearest byte. This and `rgb_of` take scalars and CPU vectors alike.
template <class V>
KL_INLINE V rounded_level(V level) {
  return clamped(level, V{}, splat<V>(255)) + 0.5f;
}

template <class V>
struct Rgb {
  V red, green, blue;
};

template <class V>
KL_INLINE Rgb<V> rgb_of(const FrameJob& job, V y, V u, V v) {
  const float black = job.full_range ? 0 : job.coarse ? kCoarseBlack : 16;
  const float luma_gain = job.full_range ? 1 : 255.0f / 219, chroma_gain = job.full_range ? 2 : 510.0f / 224;
  const V luma = (y - black) * luma_gain;
  const V red = luma + (v - 128) * (chroma_gain * (1 - job.red_weight));
  const V blue = luma + (u - 128) * (chroma_gain * (1 - job.blue_weight));
  const float green_gain = 1 / (1 - job.red_weight - job.blue_weight);
  return {red, (luma - job.red_weight * red - job.blue_weight * blue) * green_gain, blue};
}

KL_INLINE void finish_pixel(const FrameJob& job, int32_t row, int32_t column) {
  const float* luma = job.shortened + int64_t(row) * job.columns();
  const int32_t luma_width = job.planes[0].width, chroma_width = job.planes[1].width;
  const auto chroma = [&](const float* line) {
    return resample(column >> job.coarse, job.chroma_width(), chroma_width,
                    [&](int32_t at) { return line[at]; });
  };
  const Rgb<float> rgb = rgb_of(job, resample(column, job.width, luma_width, [&](int32_t at) { return luma[at]; }),
                                chroma(luma + luma_width), chroma(luma + luma_width + chroma_width));
  uint8_t* pixel = job.output + job.place_of(row, column);
  pixel[0] = uint8_t(rounded_level(rgb.red));
  pixel[1] = uint8_t(rounded_level(rgb.green));
  pixel[2] = uint8_t(rounded_level(rgb.blue));
}

struct DifferenceJob {
  const uint8_t *picture, *previous;
  uint8_t* output;
  int32_t count;
};

// 128 plus twice the change.
KL_INLINE uint8_t difference_of(uint8_t now, uint8_t before) {
  return uint8_t(128 + 2 * clamped<int16_t>(now - before, -64, 63));
}

}  // namespace kinelens
