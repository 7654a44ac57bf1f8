#pragma once

#include "lasso/box_term.hpp"
#include "lasso/data_term.hpp"
#include "lasso/schedule.hpp"

namespace malocate::lasso {

// Minimises the augmented Lagrangian over factors of fixed rank, using
// ‖M‖_* = min (‖U‖² + ‖V‖²)/2 over U·Vᵀ = M. The method is nonlinear conjugate gradients, with
// the Hessian's diagonal as preconditioner and an exact line search.
template <class Scalar>
class Descent {
 public:
  Descent(Context& context, DataTerm& data, BoxTerm& box, double penalty);

  // Moves the padded factors, at which both terms were evaluated, then updates the multipliers.
  // Returns the steps taken, which count as at least one.
  Index run(Context& context, RowMatrix<Scalar>& stacked, const Round& round);

  // The negative gradient with respect to M where the last run ended is pull()/scale().
  const SparseSum<Scalar>& pull() const { return pull_; }
  double scale() const { return scale_; }

 private:
  // ‖z‖² along the direction, by ascending powers of the step.
  using Quartic = Eigen::Array<double, 5, 1>;

  void precondition(Context& context, const RowMatrix<Scalar>& stacked);
  // Returns ⟨factors, direction⟩ and ‖direction‖².
  Eigen::Array2d choose_direction(Context& context, const RowMatrix<Scalar>& stacked);
  Quartic expand_along_direction(Context& context, const RowMatrix<Scalar>& stacked);
  double search_line(const Quartic& squares, const Eigen::Array2d& ridge) const;
  void move(Context& context, RowMatrix<Scalar>& stacked, Scalar step);
  void rescale(double scale);

  DataTerm& data_;
  BoxTerm& box_;
  const double penalty_;

  Pattern boxed_;  // a copy, so that pull() outlives the box's next scan
  SparseSum<Scalar> pull_, weights_;
  double squares_ = 0, scale_ = 0, stiffness_ = 0;
  Vector<Scalar> linear_, quadratic_, box_positions_, box_linear_, box_quadratic_;

  RowMatrix<Scalar> inverse_diagonal_, product_, gradient_, direction_;
  double gradient_squares_ = 0;  // in the preconditioner's norm; zero restarts the directions
};

}  // namespace malocate::lasso
