#include "lasso/subspace.hpp"

#include <cmath>

#include "linalg/dense.hpp"

namespace malocate::lasso {
namespace {

template <class Scalar>
double top_eigenvalue(Context& context, const Matrix<Scalar>& matrix) {
  if (matrix.size() == 0) return 0;
  return std::max<double>(symmetric_eigen(context, matrix, 0).values[0], 0);
}

}  // namespace

template <class Scalar>
void Subspace<Scalar>::track(Context& context, const RowMatrix<Scalar>& stacked, Index rank,
                             Index guards) {
  const Index n_cols = pull_.observed.n_cols();
  rank_ = std::min(rank, n_cols);
  size_ = std::min(rank + guards, n_cols);
  basis_.setZero(n_cols, round_up(size_, simd::kLanes<Scalar>));
  basis_.leftCols(rank_) = stacked.bottomLeftCorner(n_cols, rank_);
  const Index kept = std::min(guards_.cols(), size_ - rank_);
  if (kept > 0) basis_.middleCols(rank_, kept) = guards_.leftCols(kept);
  for (Index row = 0; row < n_cols; ++row) {
    for (Index col = rank_ + kept; col < size_; ++col) basis_(row, col) = random_.uniform() - 0.5;
  }
  orthonormalize<Scalar>(context, basis_.leftCols(size_));
  if (size_ < n_cols) refine_guards(context, size_ - rank_);

  image_ = pull_.times(context, basis_);
  normal_ = pull_.times(context, image_, true);
  projected_.resize(size_, size_);
  multiply<Scalar>(context, basis_.leftCols(size_).transpose(), normal_.leftCols(size_),
                   projected_);
}

template <class Scalar>
void Subspace<Scalar>::refine_guards(Context& context, Index guards) {
  for (int power = 0; power < 2; ++power) {
    const auto image = pull_.times(context, padded<Scalar>(basis_.middleCols(rank_, guards)));
    basis_.middleCols(rank_, guards) = pull_.times(context, image, true).leftCols(guards);
    orthonormalize<Scalar>(context, basis_.leftCols(rank_), basis_.middleCols(rank_, guards));
  }
}

template <class Scalar>
Index Subspace<Scalar>::shrink(Context& context, RowMatrix<Scalar>& stacked, double step,
                               double threshold, Index max_rank) {
  const Index n_rows = image_.rows(), n_cols = basis_.rows();
  const auto basis = basis_.leftCols(size_);

  // W = (U·Vᵀ + step·S)·Q. Its columns are nearly orthogonal already, so its Gram matrix keeps
  // the small singular values accurate beside the large.
  auto moved = image_.leftCols(size_);
  if (stacked.cols() > 0) {
    RowMatrix<Scalar> coordinates(stacked.cols(), size_);
    multiply<Scalar>(context, stacked.bottomRows(n_cols).transpose(), basis, coordinates);
    multiply<Scalar>(context, stacked.topRows(n_rows), coordinates, moved, 1, Scalar(step));
  } else {
    moved *= Scalar(step);
  }
  const Matrix<double> squares = gram<Scalar>(context, moved).template cast<double>();
  const auto eigen = symmetric_eigen(context, squares, size_);

  const Eigen::ArrayXd singular = eigen.values.array().max(0).sqrt();
  const Index rank = std::min((singular > threshold).count(), max_rank);
  const Eigen::ArrayXd roots = (singular.head(rank) - threshold).sqrt();
  const auto rotation = [&](const Eigen::ArrayXd& scales) {
    return padded<Scalar>(eigen.vectors.leftCols(rank) * scales.matrix().asDiagonal());
  };
  stacked.resize(n_rows + n_cols, round_up(rank, simd::kLanes<Scalar>));
  if (rank > 0) {
    multiply<Scalar>(context, moved, rotation(roots / singular.head(rank)),
                     stacked.topRows(n_rows));
    multiply<Scalar>(context, basis, rotation(roots), stacked.bottomRows(n_cols));
  }
  guards_.resize(n_cols, size_ - rank);
  if (rank < size_) {
    const Matrix<Scalar> rest = eigen.vectors.rightCols(size_ - rank).template cast<Scalar>();
    multiply<Scalar>(context, basis, rest, guards_);
  }
  return rank;
}

template <class Scalar>
double Subspace<Scalar>::inner_norm(Context& context, bool with_guards) const {
  const Index size = with_guards ? size_ : rank_;
  return std::sqrt(top_eigenvalue<Scalar>(context, projected_.topLeftCorner(size, size)));
}

// In the basis of Q and its complement, Sᵀ·S = [A Cᵀ; C B]. By the Schur complement, for any
// x > ‖B‖ its top eigenvalue is at most the larger of x and that of A + Cᵀ·C/(x − ‖B‖). So ‖B‖ is
// needed only roughly, and the bound is second order in the residual C.
template <class Scalar>
double Subspace<Scalar>::norm_bound(Context& context, double target, double tol) {
  const double inner = inner_norm(context, true);
  if (size_ == basis_.rows()) return inner;
  const double outer = std::pow(outer_norm(context, std::max(inner, target), tol), 2);

  RowMatrix<Scalar> residual = normal_.leftCols(size_);
  multiply<Scalar>(context, basis_.leftCols(size_), projected_, residual, -1, 1);
  const Matrix<Scalar> coupling = gram<Scalar>(context, residual);
  const double x = std::max({inner * inner, target * target, outer * (1 + tol / 4)});
  return std::sqrt(
      std::max(x, top_eigenvalue<Scalar>(context, projected_ + coupling / Scalar(x - outer))));
}

template <class Scalar>
double Subspace<Scalar>::outer_norm(Context& context, double, double) {
  const Index n_cols = basis_.rows();
  RowMatrix<Scalar> projector = padded<Scalar>(RowMatrix<Scalar>::Identity(n_cols, n_cols));
  multiply<Scalar>(context, basis_, basis_.transpose(), projector.leftCols(n_cols), -1, 1);
  const RowMatrix<Scalar> normal = pull_.times(context, pull_.times(context, projector), true);
  Matrix<Scalar> outside(n_cols, n_cols);
  multiply<Scalar>(context, projector.leftCols(n_cols), normal.leftCols(n_cols), outside);
  return std::sqrt(top_eigenvalue(context, outside));
}

template class Subspace<float>;
template class Subspace<double>;

}  // namespace malocate::lasso
