// Copying, rounding and adding up blocks of matrices.
#pragma once

#include <span>

#include "core/buffer.hpp"
#include "linalg/dense.hpp"

namespace malocate {

// Copies `from` into rows `stride` apart. If they are whole registers, zeros fill the last one.
template <class Scalar, class Stored>
void pack(View<const Stored> from, Scalar* to, Index stride);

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
  prefer_huge_pages(matrix.data(), matrix.size());
  return matrix;
}

template <class Scalar, class Stored>
RowMatrix<Scalar> to_rows(View<const Stored> from) {
  RowMatrix<Scalar> copy = large_matrix<Scalar>(from.rows, from.cols);
  pack(from, copy.data(), from.cols);
  return copy;
}

// NaN unless every entry is finite. Eigen's own NaN-propagating maximum is several times slower.
template <class Dense>
auto largest_magnitude(const Dense& matrix) {
  return matrix.cwiseAbs().maxCoeff() + (0 * matrix).sum();
}

// out = Σ terms, added in order. `out` is stored by rows, and the terms may be wider.
template <class Scalar>
void add_up(Context& context, std::span<const RowMatrix<Scalar>> terms, View<Scalar> out);

}  // namespace malocate
