// Householder reduction to tridiagonal form, from the last column to the first, so that what is
// left to reduce always starts at row 0 and its columns stay aligned with registers.
#include <cmath>
#include <limits>

#include "linalg/blocks.hpp"
#include "linalg/epsilon.hpp"
#include "linalg/packs.hpp"
#include "linalg/tridiagonal.hpp"

namespace malocate {
namespace {

using simd::kLanes;
using simd::Pack;

// A = Q·T·Qᵀ. Q is the product, from the last column j down, of I − v·vᵀ, where v is column j of
// `reflectors` and is zero from row j on.
template <class Scalar>
struct Reduction {
  Matrix<Scalar> reflectors;
  Vector<double> diagonal, off_diagonal;
};

// One pass over the upper triangle of the first `size` columns does the last step's update,
// A −= v·wᵀ + w·vᵀ, and this step's product, image = A·next. Diagonal tiles are held in full.
// `next` is zero from `size` on, and so are v and w from size + 1.
template <class Scalar>
void update_and_multiply(Matrix<Scalar>& a, Index size, const Scalar* v, const Scalar* w,
                         const Scalar* next, Scalar* image) {
  constexpr int kWidth = kLanes<Scalar>, kCols = std::min(simd::kRegisters / 8, kWidth);
  std::fill_n(image, round_up(size, kWidth), 0);
  for (Index col = 0; col < size; col += kCols) {
    Scalar* columns[kCols];
    Scalar v_col[kCols], w_col[kCols], next_col[kCols];
    Pack<Scalar> dots[kCols] = {};
    for (int c = 0; c < kCols; ++c) {
      columns[c] = &a(0, col + c);
      v_col[c] = v[col + c], w_col[c] = w[col + c], next_col[c] = next[col + c];
    }
    const auto visit = [&](Index row, bool mirrored) {
      const Pack<Scalar> v_row = simd::load(v + row), w_row = simd::load(w + row);
      const Pack<Scalar> next_row = simd::load(next + row);
      Pack<Scalar> sum = simd::load(image + row);
#pragma GCC unroll 4
      for (int c = 0; c < kCols; ++c) {
        const Pack<Scalar> entry =
            simd::load(columns[c] + row) - v_row * w_col[c] - w_row * v_col[c];
        simd::store(columns[c] + row, entry);
        dots[c] += entry * next_row;
        sum += entry * next_col[c];
      }
      if (mirrored) simd::store(image + row, sum);
    };
    const Index diagonal_tile = col / kWidth * kWidth;
    for (Index row = 0; row < diagonal_tile; row += kWidth) visit(row, true);
    visit(diagonal_tile, false);
    for (int c = 0; c < kCols; ++c) image[col + c] = packs::sum<Scalar>(dots[c]);
  }
}

// Turns x into the v with ‖v‖² = 2 that reflects it onto its last axis, and returns where it lands.
template <class Column>
double make_reflector(Column&& x) {
  using Scalar = typename std::decay_t<Column>::Scalar;
  const Index last = x.size() - 1;
  const Scalar norm = x.norm(), end = x[last];
  if (norm < kEpsilon<Scalar> * kEpsilon<Scalar>) {
    x.setZero();
    return 0;
  }
  const Scalar landing = -std::copysign(norm, end);
  x[last] -= landing;
  x *= 1 / std::sqrt(norm * (norm + std::abs(end)));
  return landing;
}

// `a` is symmetric, with entries of at most 1, and padded with zeros to whole registers.
template <class Scalar>
Reduction<Scalar> reduce(Context& context, Matrix<Scalar> a, Index size) {
  Vector<double> diagonal(size), off_diagonal(size);
  Matrix<Scalar> vectors = Matrix<Scalar>::Zero(a.rows(), 4);
  Scalar *v = &vectors(0, 0), *w = &vectors(0, 1), *next = &vectors(0, 2), *image = &vectors(0, 3);
  const auto head = [](Scalar* data, Index n) { return Eigen::Map<Vector<Scalar>>(data, n); };
  for (Index j = size - 1;; --j) {
    const Index padded = round_up(j + 1, kLanes<Scalar>);
    head(next, padded) = a.col(j).head(padded) - w[j] * head(v, padded) - v[j] * head(w, padded);
    diagonal[j] = next[j];
    if (j == 0) break;
    if (j > kLongRunningSize) context.checkpoint();
    std::fill(next + j, next + padded, 0);
    off_diagonal[j - 1] = make_reflector(head(next, j));
    v[j] = w[j] = 0;
    update_and_multiply(a, j, v, w, next, image);
    a.col(j).head(padded) = head(next, padded);
    a.col(j).tail(a.rows() - padded).setZero();
    std::fill(image + j, image + padded, 0);
    head(image, padded) -= head(image, padded).dot(head(next, padded)) / 2 * head(next, padded);
    std::swap(v, next);
    std::swap(w, image);
  }
  return {std::move(a), std::move(diagonal), std::move(off_diagonal)};
}

// vectors = Q·vectors, a block of reflectors V at a time. Applied in order, they subtract V·C,
// where (I + strictly lower part of VᵀV)·C = Vᵀ·vectors.
template <class Scalar>
void reflect_back(Context& context, const Matrix<Scalar>& reflectors, RowMatrix<Scalar>& vectors) {
  const Index size = vectors.rows(), step = size < 256 ? 16 : 48;
  RowMatrix<Scalar> coefficients(step, vectors.cols());
  for (Index first = 1; first < size; first += step) {
    const Index count = std::min(step, size - first), rows = first + count - 1;
    const auto block = reflectors.block(0, first, rows, count);
    const Matrix<Scalar> overlaps = gram<Scalar>(context, block);
    multiply<Scalar>(context, block.transpose(), vectors.topRows(rows),
                     coefficients.topRows(count));
    for (Index i = 1; i < count; ++i) {
      for (Index j = 0; j < i; ++j) coefficients.row(i) -= overlaps(j, i) * coefficients.row(j);
    }
    multiply<Scalar>(context, block, coefficients.topRows(count), vectors.topRows(rows), -1, 1);
  }
}

template <class Scalar>
Eigensystem<Scalar> decompose(Context& context, const Matrix<Scalar>& matrix, Index leading,
                              bool all_values) {
  const Index size = matrix.rows();
  if (size == 0) return {};
  // An odd number of registers to a column keeps columns out of each other's cache sets.
  const Index padded = (ceil_div(size, kLanes<Scalar>) | 1) * kLanes<Scalar>;
  Matrix<Scalar> a = Matrix<Scalar>::Zero(padded, padded);
  pack<Scalar, Scalar>(matrix, a.data(), padded);
  for (Index j = 0; j < size; ++j) a.col(j).segment(j, size - j) = matrix.col(j).tail(size - j);
  const Scalar largest = largest_magnitude(a);
  if (!std::isfinite(largest)) {
    constexpr Scalar kNaN = std::numeric_limits<Scalar>::quiet_NaN();
    return {Vector<Scalar>::Constant(size, kNaN), Matrix<Scalar>::Constant(size, leading, kNaN)};
  }
  const Scalar scale = std::max(largest, std::numeric_limits<Scalar>::min());
  a *= 1 / scale;

  const auto [reflectors, diagonal, off_diagonal] = reduce(context, std::move(a), size);
  std::optional<Eigensystem<double>> inner;
  if (!all_values && 2 * leading <= size) {
    const double accuracy = std::max(kEpsilon<Scalar> / 16, 16 * kEpsilon<double>);
    inner = tridiagonal_leading(context, diagonal, off_diagonal, leading, accuracy);
  }
  if (!inner) inner = tridiagonal_eigen(context, diagonal, off_diagonal, leading);
  RowMatrix<Scalar> vectors = RowMatrix<Scalar>::Zero(size, round_up(leading, kLanes<Scalar>));
  vectors.leftCols(leading) = inner->vectors.template cast<Scalar>();
  reflect_back(context, reflectors, vectors);
  return {scale * inner->values.template cast<Scalar>(), vectors.leftCols(leading)};
}

}  // namespace

template <class Scalar>
Eigensystem<Scalar> symmetric_eigen(Context& context, const Matrix<Scalar>& matrix, Index leading) {
  return decompose(context, matrix, leading, true);
}

template <class Scalar>
Eigensystem<Scalar> leading_eigen(Context& context, const Matrix<Scalar>& matrix, Index count) {
  Eigensystem<Scalar> system = decompose(context, matrix, count, false);
  system.values.conservativeResize(count);
  return system;
}

template Eigensystem<float> leading_eigen(Context&, const Matrix<float>&, Index);
template Eigensystem<double> leading_eigen(Context&, const Matrix<double>&, Index);
template Eigensystem<float> symmetric_eigen(Context&, const Matrix<float>&, Index);
template Eigensystem<double> symmetric_eigen(Context&, const Matrix<double>&, Index);

}  // namespace malocate
