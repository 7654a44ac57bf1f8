#pragma once

#include <algorithm>

#include "core/types.hpp"

namespace malocate::lasso {

// The duality gap, and how much of it each of the three approximations is to blame for.
struct Gap {
  double primal = 0, dual = 0;
  double from_smoothing = 0, from_box = 0, from_descent = 0;

  double relative() const { return std::max(primal - dual, 0.0) / primal; }
};

// The settings of one round: a descent, then a proximal step.
struct Round {
  Index steps;
  // The descent stops early once its gradient is this share of what the last one ended with.
  double enough;
  double smoothing;   // of the loss: DataTerm's t
  double box_weight;  // a cell at the box weighs as much as this many observations
  Index guards;       // the most that the rank can grow by
};

// Sets each round from how the last one went. It affects speed, and never the gap's validity.
class Schedule {
 public:
  // At a smoothing of `unit`, the threshold would be the typical singular value of the data.
  Schedule(double unit, double tol);

  const Round& next() const { return round_; }

  // The proximal step left `rank` components: it had `room` for more, and `gained` some.
  void adapt(const Gap& gap, Index rank, Index gained, Index room);

  // Rounds since the gap last fell.
  Index stalls() const { return stalls_; }
  double progress() const;

 private:
  void balance(const Gap& gap);

  const double unit_, tol_;
  Round round_;
  double best_gap_ = 1;
  Index stalls_ = 0;
};

}  // namespace malocate::lasso
