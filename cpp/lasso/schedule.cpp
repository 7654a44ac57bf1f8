// The constants here were tuned on simulated matrices, images and ratings.
#include "lasso/schedule.hpp"

#include <cmath>

namespace malocate::lasso {
namespace {

constexpr Index kGuards = 16;
constexpr Index kGrowingSteps = 4, kSteps = 10, kMaxSteps = 60;
constexpr double kFirstSmoothing = 0.02, kMinSmoothing = 1e-8, kMaxSmoothing = 0.2;
constexpr double kMaxBoxWeight = 1e6;

}  // namespace

Schedule::Schedule(double unit, double tol)
    : unit_(unit), tol_(tol), round_{kSteps, 0, kFirstSmoothing * unit, 1, kGuards} {}

void Schedule::adapt(const Gap& gap, Index rank, Index gained, Index room) {
  const double relative = gap.relative();
  round_.guards = std::max(kGuards, 4 * gained > 3 * room ? rank : 2 * gained);
  if (20 * gained > rank && relative > 0.03) {  // the rank is far off: polishing would be wasted
    round_.steps = kGrowingSteps;
  } else {
    round_.steps = std::max(round_.steps, kSteps);
    // Short rounds update the multipliers often; long ones let conjugate gradients keep their
    // history.
    if (gap.from_smoothing + gap.from_box > gap.from_descent) {
      round_.steps = std::max(round_.steps * 3 / 4, kSteps);
    } else if (relative > 0.7 * best_gap_) {
      round_.steps = std::min(round_.steps * 4 / 3, kMaxSteps);
    }
    stalls_ = relative < 0.9 * best_gap_ ? 0 : stalls_ + 1;
    balance(gap);
  }
  // The gap falls in proportion to the gradient.
  round_.enough = 0.5 * tol_ / std::max(relative, tol_);
  best_gap_ = std::min(best_gap_, relative);
}

// More smoothing and a softer box make the descent easier but the multipliers slower, so each is
// set to keep its share of the gap level with the descent's.
void Schedule::balance(const Gap& gap) {
  const double high = 2 * gap.from_descent, low = 0.1 * gap.from_descent;
  const bool slow = gap.relative() > 0.3 * best_gap_;
  if (gap.from_smoothing > high) round_.smoothing /= 1.5;
  if (gap.from_smoothing < low && slow) round_.smoothing *= 1.5;
  round_.smoothing = std::clamp(round_.smoothing, kMinSmoothing * unit_, kMaxSmoothing * unit_);

  if (gap.from_box > high) round_.box_weight *= 2;
  if (gap.from_box < low) round_.box_weight /= 2;
  round_.box_weight = std::clamp(round_.box_weight, 1.0, kMaxBoxWeight);
}

double Schedule::progress() const { return std::min(std::log(best_gap_) / std::log(tol_), 1.0); }

}  // namespace malocate::lasso
