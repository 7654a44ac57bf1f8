// Dense building blocks, instantiated once for float and double. Results never depend on the
// thread count, and all of them may be called from inside a task.
#pragma once

#include <type_traits>

#include "core/context.hpp"
#include "core/types.hpp"

namespace malocate {

// A borrowed matrix with one unit stride: any block of a matrix in either memory order, or its
// transpose. Unlike Eigen::Ref, it never copies.
template <class Scalar>
struct View {
  Scalar* data;
  Index rows, cols, row_stride, col_stride;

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
};

// out = scale·a·b + keep·out. With keep = 0, out may start uninitialised.
template <class Scalar>
void multiply(Context& context, View<const Scalar> a, View<const Scalar> b, View<Scalar> out,
              Scalar scale = 1, Scalar keep = 0);

// block = block·factor for a square factor, without a second copy of the block.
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

// Replaces a block with no more columns than rows by Q, and returns the upper triangular R of
// block = Q·R. A column that depends on earlier ones becomes a fresh direction, with a zero row
// in R. The squares of the entries must neither overflow nor underflow.
template <class Scalar>
Matrix<Scalar> orthonormalize(Context& context, View<Scalar> block);

// The same, with Q also orthogonal to the orthonormal `basis`: block = [basis Q]·result.
template <class Scalar>
Matrix<Scalar> orthonormalize(Context& context, View<const Scalar> basis, View<Scalar> block);

}  // namespace malocate
