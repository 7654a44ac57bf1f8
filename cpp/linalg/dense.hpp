// Dense building blocks. Eigen's products and solvers are slow to compile, so they are
// instantiated once, in this folder, for float and double.
#pragma once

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

  template <class Expression>
    requires requires(Expression expression) { expression.rowStride(); }
  View(Expression&& matrix)
      : View(matrix.data(), matrix.rows(), matrix.cols(), matrix.rowStride(), matrix.colStride()) {}

  View transposed() const { return {data, cols, rows, col_stride, row_stride}; }
};

// out = scale·a·b + keep·out. With keep = 0, out may start uninitialised.
template <class Scalar>
void multiply(Context& context, View<const Scalar> a, View<const Scalar> b, View<Scalar> out,
              Scalar scale = 1, Scalar keep = 0);

template <class Scalar>
struct Eigensystem {
  Vector<Scalar> values;   // descending
  Matrix<Scalar> vectors;  // one in each column
};

// Reads the lower triangle.
template <class Scalar>
Eigensystem<Scalar> symmetric_eigen(const Matrix<Scalar>& matrix);

}  // namespace malocate
