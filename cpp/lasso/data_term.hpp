#pragma once

#include <cmath>

#include "core/observations.hpp"
#include "lasso/pattern.hpp"
#include "lasso/solver.hpp"

namespace malocate::lasso {

// The loss on the observed cells, and its augmented Lagrangian.
//
// Collapsing repeats turns the residuals into r = (√count·(mean − M), √scatter), and the loss
// f(r) has the dual max ⟨u, r⟩ − f*(u). The Lagrangian is f's Moreau envelope with parameter
// t ≥ 0, taken at z = r + t·u. It is smooth even at r = 0, and its gradient z/scale(‖z‖²) is the
// next multiplier u. Norms and inner products over cells are weighted by their counts.
class DataTerm {
 public:
  DataTerm(Context& context, ObservedCells cells, Loss loss);

  const Pattern& pattern() const { return pattern_; }
  auto counts() const { return Eigen::Map<const Vector<float>>(counts_.data(), pattern_.size()); }

  // Takes the residuals at new factors.
  void evaluate(Context& context, const RowMatrix<double>& stacked);

  // The loss at shrink·M, or where the multiplier was last updated.
  double value(double shrink = 1) const;
  double value_at_update() const { return loss_of(update_squares_); }
  double mean_count() const { return total_count_ / pattern_.size(); }
  // The norm of the observed means.
  double magnitude() const { return std::sqrt(mean_squares_); }

  // Sets t, writes count·z, and returns ‖z‖².
  template <class Scalar>
  double smooth(Context& context, double smoothing, Vector<Scalar>& pull);
  double scale(double squares) const;

  // Sets the multiplier to the gradient where count·z is `pull`, and returns the scale there.
  template <class Scalar>
  double update_multiplier(Context& context, const Vector<Scalar>& pull);

  // The loss's share of the dual objective at shrink·u.
  double dual_value(double shrink = 1) const;
  // How far u is from a gradient at the factors last evaluated: f(r) + f*(u) − ⟨u, r⟩.
  double mismatch() const;
  // ⟨u, M⟩ at the factors last evaluated.
  double alignment() const { return multiplier_dot_means_ - multiplier_dot_residuals_; }

 private:
  double loss_of(double residual_squares) const;

  Loss loss_;
  Pattern pattern_;
  std::vector<double> means_;
  std::vector<float> counts_;
  double scatter_, total_count_;

  Vector<double> fitted_;
  double mean_squares_ = 0, residual_squares_ = 0, mean_dot_residuals_ = 0;

  double smoothing_ = 0, update_squares_ = 0;
  bool residuals_settled_ = false;
  Vector<double> multipliers_;
  double scatter_multiplier_ = 0;
  double multiplier_squares_ = 0, multiplier_dot_means_ = 0, multiplier_dot_residuals_ = 0;
};

}  // namespace malocate::lasso
