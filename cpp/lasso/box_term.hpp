#pragma once

#include "lasso/pattern.hpp"

namespace malocate::lasso {

// The constraint |M| ≤ limit, and its augmented Lagrangian (w/2)·‖overshoot(M + H/w)‖², whose
// gradient is the next multiplier H. Only cells at or near the limit are held, so a constraint
// that never binds costs nothing but its scans.
class BoxTerm {
 public:
  explicit BoxTerm(double limit) : limit_(limit) {}

  const Pattern& pattern() const { return pattern_; }
  bool idle() const { return pattern_.size() == 0; }

  // Looks at every cell of U·Vᵀ, chooses those to hold, and returns the largest factor of at
  // most 1 that makes the matrix feasible.
  double scan(Context& context, const RowMatrix<double>& stacked, Index n_rows);

  // M + H/w on the cells held.
  Vector<double> positions(double stiffness) const { return fitted_ + multipliers_ / stiffness; }

  template <class Positions>
  auto overshoot(const Positions& positions) const {
    const auto limit = static_cast<typename Positions::Scalar>(limit_);
    return positions - positions.max(-limit).min(limit);
  }

  void set_multipliers(Vector<double> multipliers);

  // limit·‖H‖₁, which the dual objective pays, and ⟨H, M⟩ at the last scan.
  double dual_cost() const { return dual_cost_; }
  double alignment() const { return multipliers_.dot(fitted_); }

 private:
  double limit_;
  Pattern pattern_;
  Vector<double> fitted_, multipliers_;
  double dual_cost_ = 0;
};

}  // namespace malocate::lasso
