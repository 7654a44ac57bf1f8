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

  // Builds a basis of `size` vectors, from the first `rank` columns of V and the last guards.
  void track(Context& context, const RowMatrix<Scalar>& stacked, Index rank, Index size);

  // The factors of U·Vᵀ + step·S within the subspace, with its singular values lowered by
  // `threshold`. They come out padded, balanced and in descending order. Returns their rank.
  Index shrink(Context& context, const RowMatrix<Scalar>& stacked, double step, double threshold,
               RowMatrix<Scalar>& shrunk);

  // The norm of S on the subspace: a lower bound on ‖S‖₂.
  double inner_norm() const { return inner_norm_; }

  // An upper bound on ‖S‖₂, which is not needed below `target` or more closely than `tol`.
  double norm_bound(Context& context, double target, double tol);

 private:
  void filter_guards(Context& context, int degree);
  double coupled_norm(Context& context, double outer, double target) const;

  const SparseSum<Scalar>& pull_;
  Random random_;
  Index rank_ = 0, size_ = 0;
  double inner_norm_ = 0;
  RowMatrix<Scalar> basis_, image_, normal_;  // Q, S·Q and Sᵀ·S·Q, padded
  Matrix<Scalar> projected_;                  // Qᵀ·Sᵀ·S·Q
  RowMatrix<Scalar> guards_;                  // where the next guards start
};

}  // namespace malocate::lasso
