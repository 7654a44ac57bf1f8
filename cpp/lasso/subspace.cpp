#include "lasso/subspace.hpp"

#include <cmath>

#include "linalg/dense.hpp"
#include "svd/randomized_svd.hpp"

namespace malocate::lasso {
namespace {

template <class Scalar>
double top_eigenvalue(Context& context, const Matrix<Scalar>& matrix) {
  if (matrix.size() == 0) return 0;
  return std::max<double>(symmetric_eigen(context, matrix, 0).values[0], 0);
}

// A SparseSum as compressed rows. It borrows the observed cells if there are no others.
template <class Scalar>
class MergedRows {
 public:
  explicit MergedRows(const SparseSum<Scalar>& sum) : sum_(sum) {
    const Grouping& observed = sum.observed.by_row();
    starts_.assign(observed.starts.begin(), observed.starts.end());
    if (sum.boxed.size() == 0) return;
    for (Index row = 0; row < sum.observed.n_rows(); ++row) {
      append(observed, sum.on_observed.data(), row);
      append(sum.boxed.by_row(), sum.on_boxed.data(), row);
      starts_[row + 1] = static_cast<std::int32_t>(cols_.size());
    }
  }

  Compressed<Scalar, std::int32_t> view() const {
    const auto& cols = cols_.empty() ? sum_.observed.by_row().partners : cols_;
    const Scalar* values = cols_.empty() ? sum_.on_observed.data() : values_.data();
    return {sum_.observed.n_rows(), sum_.observed.n_cols(), true, starts_, cols,
            {values, cols.size()}};
  }

 private:
  void append(const Grouping& rows, const Scalar* values, Index row) {
    const auto begin = rows.starts[row], end = rows.starts[row + 1];
    cols_.insert(cols_.end(), rows.partners.data() + begin, rows.partners.data() + end);
    values_.insert(values_.end(), values + begin, values + end);
  }

  const SparseSum<Scalar>& sum_;
  std::vector<std::int32_t> starts_, cols_;
  std::vector<Scalar> values_;
};

}  // namespace

template <class Scalar>
void Subspace<Scalar>::track(Context& context, const RowMatrix<Scalar>& stacked, Index rank,
                             Index size) {
  const Index n_cols = pull_.observed.n_cols();
  rank_ = std::min(rank, n_cols);
  size_ = std::min(size, n_cols);
  basis_.setZero(n_cols, round_up(size_, simd::kLanes<Scalar>));
  basis_.leftCols(rank_) = stacked.bottomLeftCorner(n_cols, rank_);
  const Index kept = std::min(guards_.cols(), size_ - rank_);
  if (kept > 0) basis_.middleCols(rank_, kept) = guards_.leftCols(kept);
  for (Index row = 0; row < n_cols; ++row) {
    for (Index col = rank_ + kept; col < size_; ++col) basis_(row, col) = random_.uniform() - 0.5;
  }
  orthonormalize<Scalar>(context, basis_.leftCols(size_));
  // Fresh guards span too wide a range of singular values for a steep filter.
  if (size_ < n_cols) filter_guards(context, 2 * kept > size_ - rank_ ? 3 : 2);

  image_ = pull_.times(context, basis_);
  normal_ = pull_.times(context, image_, true);
  projected_.resize(size_, size_);
  multiply<Scalar>(context, basis_.leftCols(size_).transpose(), normal_.leftCols(size_),
                   projected_);
  inner_norm_ = std::sqrt(top_eigenvalue(context, projected_));
}

// Applies to the guards a Chebyshev polynomial in Sᵀ·S outside the span of V. It damps all that
// lies below the weakest guard, far faster than a power of the same degree.
template <class Scalar>
void Subspace<Scalar>::filter_guards(Context& context, int degree) {
  const auto span = basis_.leftCols(rank_);
  auto guards = basis_.middleCols(rank_, size_ - rank_);
  RowMatrix<Scalar> current = padded<Scalar>(context, guards), previous,
                    overlap(rank_, current.cols());
  Scalar edge = 0;
  for (int term = 0; term < degree; ++term) {
    RowMatrix<Scalar> next = pull_.times(context, pull_.times(context, current), true);
    multiply<Scalar>(context, span.transpose(), next, overlap);
    multiply<Scalar>(context, span, overlap, next, -1, 1);
    if (term == 0) {
      const Vector<Scalar> strengths = next.leftCols(guards.cols()).colwise().norm();
      edge = std::max(strengths.minCoeff(), strengths.maxCoeff() / 4);
      if (!(edge > 0)) return;
      previous = 2 / edge * next - current;
    } else {
      previous = 4 / edge * next - 2 * current - previous;
    }
    current.swap(previous);
  }
  if (!current.allFinite()) return;
  guards = current.leftCols(guards.cols());
  orthonormalize<Scalar>(context, span, guards);
}

template <class Scalar>
Index Subspace<Scalar>::shrink(Context& context, const RowMatrix<Scalar>& stacked, double step,
                               double threshold, RowMatrix<Scalar>& shrunk) {
  const Index n_rows = image_.rows(), n_cols = basis_.rows();
  const auto basis = basis_.leftCols(size_);

  // W = (U·Vᵀ + step·S)·Q. Its columns are nearly orthogonal already, so its Gram matrix keeps
  // the small singular values accurate beside the large.
  RowMatrix<Scalar> coordinates(stacked.cols(), size_), copy = padded<Scalar>(context, image_);
  auto moved = copy.leftCols(size_);
  multiply<Scalar>(context, stacked.bottomRows(n_cols).transpose(), basis, coordinates);
  multiply<Scalar>(context, stacked.topRows(n_rows), coordinates, moved, 1, Scalar(step));
  const Matrix<double> squares = gram<Scalar>(context, moved).template cast<double>();
  const auto eigen = symmetric_eigen(context, squares, size_);

  const Eigen::ArrayXd singular = eigen.values.array().max(0).sqrt();
  const Index rank = (singular > threshold).count();
  const Eigen::ArrayXd roots = (singular.head(rank) - threshold).sqrt();
  const auto rotation = [&](const Eigen::ArrayXd& scales) {
    return padded<Scalar>(context, eigen.vectors.leftCols(rank) * scales.matrix().asDiagonal());
  };
  shrunk.resize(n_rows + n_cols, round_up(rank, simd::kLanes<Scalar>));
  if (rank > 0) {
    multiply<Scalar>(context, moved, rotation(roots / singular.head(rank)), shrunk.topRows(n_rows));
    multiply<Scalar>(context, basis, rotation(roots), shrunk.bottomRows(n_cols));
  }
  guards_.resize(n_cols, size_ - rank);
  if (rank < size_) {
    const Matrix<Scalar> rest = eigen.vectors.rightCols(size_ - rank).template cast<Scalar>();
    multiply<Scalar>(context, basis, rest, guards_);
  }
  return rank;
}

template <class Scalar>
double Subspace<Scalar>::norm_bound(Context& context, double target, double tol) {
  if (size_ == basis_.rows()) return inner_norm_;
  target = std::max(target, inner_norm_);
  const MergedRows<Scalar> sparse(pull_);
  const auto leading = [&](Operator<Scalar>& matrix, double accuracy) {
    return randomized_svd(context, matrix, {.tol = accuracy, .seed = random_.bits()});
  };

  // Outside the subspace, S is the sparse plus low-rank S − S·Q·Qᵀ. It is usually well below the
  // target, and then a rough norm will do.
  const RowMatrix<Scalar> negated = -basis_;
  const auto outside = sparse_operator<Scalar, std::int32_t>(sparse.view(), image_, negated);
  for (const double accuracy : {0.02, 0.004}) {
    const double outer = leading(*outside, accuracy).values[0] / (1 - accuracy);
    if (outer < target * (1 - accuracy / 2)) return coupled_norm(context, outer, target);
    if (outer > target * (1 + accuracy)) break;
  }
  // Otherwise the guards have missed something, and it takes the place of one.
  const Svd<Scalar> svd = leading(*sparse_operator(sparse.view()), tol / 4);
  if (guards_.cols() > 0) guards_.col(0) = svd.right;
  return std::max<double>(svd.values[0], inner_norm_) / (1 - tol / 4);
}

// In the basis of Q and its complement, Sᵀ·S = [A Cᵀ; C B]. By the Schur complement, for any
// x > ‖B‖ its top eigenvalue is at most the larger of x and that of A + Cᵀ·C/(x − ‖B‖): a bound
// of second order in the residual C. Here x = target² and ‖B‖ ≤ outer².
template <class Scalar>
double Subspace<Scalar>::coupled_norm(Context& context, double outer, double target) const {
  RowMatrix<Scalar> residual = normal_.leftCols(size_);
  multiply<Scalar>(context, basis_.leftCols(size_), projected_, residual, -1, 1);
  residual /= static_cast<Scalar>(std::sqrt(target * target - outer * outer));
  const Matrix<Scalar> widened = projected_ + gram<Scalar>(context, residual);
  return std::max(target, std::sqrt(top_eigenvalue(context, widened)));
}

template class Subspace<float>;
template class Subspace<double>;

}  // namespace malocate::lasso
