// Copying, rounding and adding up blocks of matrices.
#pragma once

#include <span>

#include "core/buffer.hpp"
#include "linalg/dense.hpp"
#include "linalg/packs.hpp"

namespace malocate {

// Copies `from` into rows `stride` apart, padded with zeros to whole registers.
template <class Scalar, class Stored>
void pack(View<const Stored> from, Scalar* to, Index stride) {
  constexpr Index kWidth = simd::kLanes<Scalar>;
  if (const Index ragged = from.cols % kWidth; ragged != 0 && stride % kWidth == 0) {
    for (Index row = 0; row < from.rows; ++row) {
      simd::store(to + row * stride + from.cols - ragged, simd::Pack<Scalar>{});
    }
  }
  if (from.col_stride == 1) {
    for (Index row = 0; row < from.rows; ++row) {
      packs::copy(&from(row, 0), from.cols, to + row * stride);
    }
    return;
  }
  constexpr Index kRun = 16;
  for (Index first = 0; first < from.rows; first += kRun) {
    const Index last = std::min(first + kRun, from.rows);
    for (Index col = 0; col < from.cols; ++col) {
      for (Index row = first; row < last; ++row) {
        to[row * stride + col] = static_cast<Scalar>(from(row, col));
      }
    }
  }
}

// The room that compact() needs.
constexpr Index compact_size(Index rows, Index cols) { return (rows + 32) * (cols + 32); }

// A copy that stays in cache, in the same memory order.
template <class Scalar, class Stored>
View<const Scalar> compact(View<const Stored> a, Scalar* to) {
  // An odd number of cache lines between runs spreads them over all of the cache's sets.
  constexpr Index kLine = 64 / sizeof(Scalar);
  const View<const Stored> runs = a.col_stride == 1 ? a : a.transposed();
  const Index stride = (ceil_div(runs.cols, kLine) | 1) * kLine;
  pack(runs, to, stride);
  const View<const Scalar> packed(to, runs.rows, runs.cols, stride, 1);
  return a.col_stride == 1 ? packed : packed.transposed();
}

// An uninitialised matrix that may be large enough for page faults to matter.
template <class Scalar>
RowMatrix<Scalar> large_matrix(Index rows, Index cols) {
  RowMatrix<Scalar> matrix(rows, cols);
  return matrix;
}

template <class Scalar, class Stored>
RowMatrix<Scalar> to_rows(View<const Stored> from) {
  RowMatrix<Scalar> copy = large_matrix<Scalar>(from.rows, from.cols);
  pack(from, copy.data(), from.cols);
  return copy;
}

// out = Σ terms, added in order. `out` is stored by rows, and the terms may be wider.
template <class Scalar>
void add_up(Context& context, std::span<const RowMatrix<Scalar>> terms, View<Scalar> out) {
  constexpr Index kTaskEntries = 1 << 18, kWidth = simd::kLanes<Scalar>;
  const Index grain = ceil_div(kTaskEntries, out.cols * std::ssize(terms));
  context.for_chunks(out.rows, grain, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      for (Index col = 0; col < out.cols; col += kWidth) {
        const Index count = std::min(kWidth, out.cols - col);
        simd::Pack<Scalar> sum{};
        for (const auto& term : terms) sum += packs::load_first(&term(row, col), count);
        packs::store_first(&out(row, col), sum, count);
      }
    }
  });
}

}  // namespace malocate
