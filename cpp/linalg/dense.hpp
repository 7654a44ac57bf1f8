// Dense building blocks, instantiated once for float and double. Results never depend on the
// thread count. Calls that take about a second make checkpoints; shorter ones may run inside a
// task.
#pragma once

#include <type_traits>

#include "core/context.hpp"
#include "core/types.hpp"

namespace malocate {

// The side from which a factorisation makes checkpoints.
inline constexpr Index kLongRunningSize = 1024;

// A borrowed matrix with one unit stride: any block of a matrix in either memory order, or its
// transpose. Unlike Eigen::Ref, it never copies.
template <class Scalar>
struct View {
  Scalar* data = nullptr;
  Index rows = 0, cols = 0, row_stride = 0, col_stride = 1;

  View() = default;

  View(Scalar* data, Index rows, Index cols, Index row_stride, Index col_stride)
      : data(data), rows(rows), cols(cols), row_stride(row_stride), col_stride(col_stride) {}

  template <class Other>
  View(const View<Other>& other)
      : View(other.data, other.rows, other.cols, other.row_stride, other.col_stride) {}

  template <class Expression>
    requires requires(Expression expression) { expression.rowStride(); }
  View(Expression&& matrix)
      : View(matrix.data(), matrix.rows(), matrix.cols(), matrix.rowStride(), matrix.colStride()) {}

  Scalar& operator()(Index row, Index col) const {
    return data[row * row_stride + col * col_stride];
  }

  View transposed() const { return {data, cols, rows, col_stride, row_stride}; }

  View block(Index row, Index col, Index n_rows, Index n_cols) const {
    return {data + row * row_stride + col * col_stride, n_rows, n_cols, row_stride, col_stride};
  }
  View middle_rows(Index row, Index n_rows) const { return block(row, 0, n_rows, cols); }
  View middle_cols(Index col, Index n_cols) const { return block(0, col, rows, n_cols); }
};

// out = scale·a·b + keep·out. With keep = 0, out may start uninitialised.
template <class Scalar>
void multiply(Context& context, View<const Scalar> a, View<const Scalar> b, View<Scalar> out,
              Scalar scale = 1, Scalar keep = 0);

template <class Scalar>
RowMatrix<Scalar> product(Context& context, View<const Scalar> a, View<const Scalar> b) {
  RowMatrix<Scalar> result(a.rows, b.cols);
  multiply<Scalar>(context, a, b, result);
  return result;
}

// Overwrites the first columns of a block with block·factor, without a second copy of it.
template <class Scalar>
void multiply_in_place(Context& context, View<Scalar> block, View<const Scalar> factor);

// aᵀ·a, with both triangles filled, in half the work of a product. A double `a` may be rounded to
// float on the way: gram<float, double>.
template <class Scalar, class Stored = Scalar>
Matrix<Scalar> gram(Context& context, View<const std::type_identity_t<Stored>> a);

template <class Scalar>
struct Eigensystem {
  Vector<Scalar> values;   // descending
  Matrix<Scalar> vectors;  // one in each column
};

// Every eigenvalue, and the vectors of the `leading` largest. Reads the lower triangle.
template <class Scalar>
Eigensystem<Scalar> symmetric_eigen(Context& context, const Matrix<Scalar>& matrix, Index leading);

template <class Scalar>
Eigensystem<Scalar> symmetric_eigen(const Matrix<Scalar>& matrix) {
  Context serial;
  return symmetric_eigen(serial, matrix, matrix.rows());
}

// The `count` largest eigenvalues alone, and their vectors. Quicker when they are few.
template <class Scalar>
Eigensystem<Scalar> leading_eigen(Context& context, const Matrix<Scalar>& matrix, Index count);

// Replaces a block with no more columns than rows by Q, and returns the upper triangular R of
// block = Q·R. A column that depends on earlier ones becomes a fresh direction, with a zero row
// in R. The squares of the entries must neither overflow nor underflow.
template <class Scalar>
Matrix<Scalar> orthonormalize(Context& context, View<Scalar> block);

// The same, with Q also orthogonal to the orthonormal `basis`: block = [basis Q]·result.
template <class Scalar>
Matrix<Scalar> orthonormalize(Context& context, View<const Scalar> basis, View<Scalar> block);

// block = left·diag(values)·rightᵀ, with descending values.
template <class Scalar>
struct ThinSvd {
  Vector<Scalar> values;
  Matrix<Scalar> right;
};

// Replaces a block with no more columns than rows by its left singular vectors. Every value is
// right to the rounding of the largest. It is quickest on columns that are nearly orthogonal.
template <class Scalar>
ThinSvd<Scalar> thin_svd(Context& context, View<Scalar> block);

}  // namespace malocate
