#pragma once

#include "core/random.hpp"
#include "lasso/pattern.hpp"

namespace malocate::lasso {

// What fixed-rank descent cannot do: change the rank, and bound the spectral norm of the sparse
// gradient S. Both happen in one subspace: the span of the right factor V, plus guard vectors
// that track the leading singular vectors of S outside it.
template <class Scalar>
class Subspace {
 public:
  Subspace(const SparseSum<Scalar>& pull, std::uint64_t seed) : pull_(pull), random_(seed) {}

  // Follows S and the first `rank` columns of the factors, after either has changed.
  void track(Context& context, const RowMatrix<Scalar>& stacked, Index rank, Index guards);

  // Replaces the factors by those of U·Vᵀ + step·S within the subspace, with its singular values
  // lowered by `threshold`. They come out balanced and in descending order. Returns their rank.
  Index shrink(Context& context, RowMatrix<Scalar>& stacked, double step, double threshold,
               Index max_rank);

  // The norm of S on the subspace, or on V alone: a lower bound on ‖S‖₂.
  double inner_norm(Context& context, bool with_guards) const;

  // An upper bound on ‖S‖₂, made tight enough to be compared with `target`.
  double norm_bound(Context& context, double target, double tol);

 private:
  void refine_guards(Context& context, Index guards);
  double outer_norm(Context& context, double target, double tol);

  const SparseSum<Scalar>& pull_;
  Random random_;
  Index rank_ = 0, size_ = 0;
  RowMatrix<Scalar> basis_, image_, normal_;  // Q, S·Q and Sᵀ·S·Q, padded
  Matrix<Scalar> projected_;                  // Qᵀ·Sᵀ·S·Q
  RowMatrix<Scalar> guards_;                  // where the next guards start
};

}  // namespace malocate::lasso
