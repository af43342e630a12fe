// Moves a matrix between memory orders and between float and half.
#pragma once

#include "cpu/simd.h"

namespace kinelens::cpu::KL_ISA {

template <class From, class To>
KL_INLINE void transpose_4x4(const From* from, int64_t from_stride, To* to, int64_t to_stride) {
  const Quad a = load<Quad>(from), b = load<Quad>(from + from_stride);
  const Quad c = load<Quad>(from + 2 * from_stride), d = load<Quad>(from + 3 * from_stride);
  const Quad ab_low = shuffle<0, 4, 1, 5>(a, b), ab_high = shuffle<2, 6, 3, 7>(a, b);
  const Quad cd_low = shuffle<0, 4, 1, 5>(c, d), cd_high = shuffle<2, 6, 3, 7>(c, d);
  store(to, shuffle<0, 1, 4, 5>(ab_low, cd_low));
  store(to + to_stride, shuffle<2, 3, 6, 7>(ab_low, cd_low));
  store(to + 2 * to_stride, shuffle<0, 1, 4, 5>(ab_high, cd_high));
  store(to + 3 * to_stride, shuffle<2, 3, 6, 7>(ab_high, cd_high));
}

// to[row * to_stride + column] = from[row * row_stride + column * column_stride]
template <class From, class To>
void copy_matrix(const From* from, int64_t row_stride, int64_t column_stride, To* to, int64_t to_stride,
                 int32_t rows, int32_t columns) {
  // A last, partial step overlaps the one before it, so no loop has a scalar tail.
  if (row_stride == 1 && rows >= 4 && columns >= 4) {
    constexpr int32_t kBand = 16;  // a cache line of the source
    for (int32_t band = 0; band < rows; band += kBand) {
      const int32_t band_end = smaller(band + kBand, rows);
      for (int32_t next_column = 0; next_column < columns; next_column += 4) {
        const int64_t column = smaller(next_column, columns - 4);
        for (int32_t next_row = band; next_row < band_end; next_row += 4) {
          const int64_t row = smaller(next_row, rows - 4);
          transpose_4x4(from + column * column_stride + row, column_stride, to + row * to_stride + column,
                        to_stride);
        }
      }
    }
    return;
  }
  using V = Vector<float>;
  for (int32_t row = 0; row < rows; ++row) {
    const From* source = from + row * row_stride;
    To* target = to + row * to_stride;
    if (column_stride == 1 && columns >= kLanes<V>) {
      for (int32_t next = 0; next < columns; next += kLanes<V>) {
        const int32_t column = smaller(next, columns - kLanes<V>);
        store(target + column, load<V>(source + column));
      }
    } else {
      for (int32_t column = 0; column < columns; ++column) {
        store(target + column, load<float>(source + column * column_stride));
      }
    }
  }
}

}  // namespace kinelens::cpu::KL_ISA
