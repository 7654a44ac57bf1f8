#include "svd/stopping.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "linalg/epsilon.hpp"

namespace malocate {
namespace {

constexpr Index kGuards = 7;
// scikit-learn's default, with which it is exact on any matrix of rank up to count + kOversamples.
constexpr Index kOversamples = 10;

// A perturbation moves an eigenvalue by at most its size, and to second order across a gap.
double shift(double size, double gap) { return size < gap ? size * size / gap : size; }

class Judge {
 public:
  Judge(const Goal& goal, const RitzValues& ritz)
      : goal_(goal), ritz_(ritz), known_(ritz.residuals.size()) {
    if (goal.match) goal_.tol = std::min(goal.tol, tolerance_to_match(*goal.match));
  }

  Verdict verdict() const {
    const Index count = std::min(goal_.count, known_);
    const Index guards = std::clamp<Index>(known_ - count - 1, 0, kGuards);
    Index accepted = 0;
    while (accepted < count && is_clear(accepted, guards) && has_converged(accepted)) ++accepted;

    for (Index i = 0; i + ritz_.block < accepted; ++i) {
      if (may_hide_copies(i) && value(i) - value(accepted - 1) > allowed(accepted - 1)) {
        return crowd_at(i);
      }
    }
    if (accepted == goal_.count) {
      if (const Index spare = std::min(known_ - count - 1, kOversamples); ends_by(count + spare)) {
        return {Outcome::kDone, accepted, spare, true};
      }
      bool clear = true;
      for (Index i = 0; i < count; ++i) clear &= is_clear(i, 0);
      return {Outcome::kDone, accepted, clear ? 0 : guards};
    }
    // Early Ritz values are too small, so one must have settled before it counts as drowned.
    const bool drowned =
        accepted < count && !is_clear(accepted, guards) &&
        ritz_.residuals[accepted] <=
            std::max(value(accepted) / 16, ritz_.noise[accepted] + scatter(accepted));
    return {drowned ? Outcome::kDrowned : Outcome::kUnfinished, accepted};
  }

 private:
  double value(Index i) const {
    return i < ritz_.values.size() ? std::max(ritz_.values[i], 0.0) : 0;
  }

  // The power method's worst relative error is about ratio^(2·steps + 1), and less on a lucky draw.
  double tolerance_to_match(const PowerMethod& method) const {
    const double last = value(goal_.count - 1), luck = method.oversamples < 5 ? 1e-4 : 0.03;
    const double ratio = last > 0 ? value(goal_.count + method.oversamples) / last : 0;
    return luck * std::pow(ratio, 2.0 * method.steps + 1);
  }

  // Half is for the iteration, and half for rounding.
  double allowed(Index i) const {
    return allowed_error(goal_, value(i), std::max(goal_.largest, value(0))) / 2;
  }

  // Whether the spectrum has plunged, by value i, to what these products cannot tell from zero.
  bool ends_by(Index i) const {
    return value(i) <= kEpsilon<float> * std::max(goal_.largest, value(0)) + ritz_.noise[i] &&
           value(i) < 1e-3 * value(goal_.count - 1);
  }

  // Rounding matters only where it mixes vector i with one that is not kept.
  bool is_clear(Index i, Index guards) const {
    const Index dropped = std::min(goal_.count + guards, ritz_.values.size() - 1);
    return shift(ritz_.noise[i], value(i) - value(dropped)) + scattered_loss(i, dropped) <=
           allowed(i);
  }

  double scatter(Index i) const { return ritz_.scatter.size() > 0 ? ritz_.scatter[i] : 0; }

  // Rounding in a random direction mixes vector i equally with every other. Past the known values,
  // the worst case that the trace allows puts some at the last known one, and the rest at zero.
  double scattered_loss(Index i, Index dropped) const {
    if (scatter(i) == 0) return 0;
    const Index last = ritz_.values.size() - 1;
    // On a plateau, the residuals would never fall below the scatter.
    if (value(i) - value(last) <= 8 * scatter(i)) return std::numeric_limits<double>::infinity();
    const auto loss = [&](double other) {
      return shift(scatter(i) / std::sqrt(ritz_.dimension), value(i) - other);
    };
    const double unknown = ritz_.dimension - 1 - last, tail = ritz_.trace - ritz_.values.sum();
    const double near = tail < unknown * value(last) ? std::max(tail, 0.0) / value(last) : unknown;
    double total = near * loss(value(last)) + (unknown - near) * loss(0);
    for (Index j = dropped; j <= last; ++j) total += loss(value(j));
    return total;
  }

  // A block iteration has already taken the next `block` directions out of a residual, so the gap
  // that counts reaches that far. Half of it leaves room for those that converge late.
  double error(Index i) const {
    const double residual = ritz_.residuals[i];
    // Neighbours above that cannot be told from this value have used up part of the block.
    Index first = i;
    while (first > 0 && i - first < ritz_.block && value(first - 1) - value(i) <= 3 * residual)
      --first;
    const Index beyond =
        std::min(std::max(first + ritz_.block * 3 / 4, i + 1), i + ritz_.block / 2);
    const double gap = value(i) - value(std::min(beyond, ritz_.values.size() - 1));
    // Without a gap, an eigenvalue may hide above this one, diluted by 1/√n in the residual.
    const double hidden = std::sqrt(ritz_.dimension) * std::max(residual - ritz_.noise[i], 0.0);
    return residual * residual < gap * (residual + hidden) ? residual * residual / gap
                                                           : residual + hidden;
  }

  bool has_converged(Index i) const { return error(i) <= allowed(i); }

  double worst_residual(Index first) const {
    return ritz_.residuals.segment(first, ritz_.block).maxCoeff();
  }

  // Whether a whole block of values from i on cannot be told apart.
  bool may_hide_copies(Index i) const {
    const Index last = i + ritz_.block - 1;
    const double spread = value(i) - value(last);
    // In a cluster that stands apart, a single missing member leaves only a faint residual.
    const bool apart = value(last) - value(last + 1) > spread;
    const double blur = apart ? 30 * worst_residual(i) : 3 * ritz_.residuals[i];
    return spread <= blur + 3 * (ritz_.noise[i] + scatter(i)) + error(last);
  }

  // More steps resolve a crowd of distinct values, but never one of equal values.
  Verdict crowd_at(Index i) const {
    if (worst_residual(i) > std::max(allowed(i) / 4, ritz_.noise[i] + scatter(i)))
      return {Outcome::kUnfinished, i};
    Index end = i + ritz_.block;
    while (end < goal_.count - 1 && value(i) - value(end) <= allowed(end)) ++end;
    return {Outcome::kCrowded, end};
  }

  Goal goal_;
  const RitzValues& ritz_;
  const Index known_;
};

}  // namespace

Index values_to_judge(const Goal& goal) {
  return goal.count + std::max(kOversamples, goal.match ? goal.match->oversamples : 0) + 1;
}

double allowed_error(const Goal& goal, double value, double largest) {
  const double root = std::sqrt(value);
  const double slack = goal.tol * root + goal.rounding * std::sqrt(largest);
  return slack * (2 * root + slack);
}

// (A + E)ᵀ(A + E)·v errs by s·Eᵀu, by AᵀE·v, which is no larger along any smaller value's vector,
// and by EᵀE·v, which is not random.
void add_graininess(const Graininess& grain, const Vector<double>& image_norms, RitzValues& ritz) {
  if (grain.trace == 0) return;
  const auto values = ritz.values.head(ritz.noise.size()).cwiseMax(0);
  ritz.scatter =
      (2 * grain.row_error * values + grain.vector_error * image_norms.cwiseAbs2()).cwiseSqrt();
  ritz.noise.array() += grain.col_error;
  ritz.trace = grain.trace;
}

Verdict judge(const Goal& goal, const RitzValues& ritz) { return Judge(goal, ritz).verdict(); }

}  // namespace malocate
