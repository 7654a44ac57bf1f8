#include "lasso/solver.hpp"

#include <cmath>
#include <stdexcept>

#include "lasso/descent.hpp"
#include "lasso/schedule.hpp"
#include "lasso/subspace.hpp"

namespace malocate::lasso {
namespace {

// Single precision is tried for tolerances down to this, until it stalls for this many rounds.
constexpr double kSingleTolerance = 2e-5;
constexpr Index kSingleStalls = 12;
// Cells times rank below which a second thread costs more than it gives.
constexpr Index kParallelWork = 1 << 19;
// Iterates with a larger gap say little about whether the box will bind, and are not scanned.
constexpr double kScanningGap = 0.1;
constexpr double kMaxCaution = 1e6;
// At about 100 bytes each, with all that works on them.
constexpr Index kMaxFactorEntries = 200'000'000;

// The share of cells observed in the fullest row or column, with repeats counted.
double peak_density(const DataTerm& data) {
  const auto longest = [](const Grouping& groups) {
    const auto starts = Vector<std::int64_t>::Map(groups.starts.data(), groups.starts.size());
    const Index count = starts.size() - 1;
    return static_cast<double>((starts.tail(count) - starts.head(count)).maxCoeff());
  };
  const Pattern& cells = data.pattern();
  return data.mean_count() * std::max(longest(cells.by_row()) / cells.n_cols(),
                                      longest(cells.by_col()) / cells.n_rows());
}

// Alternates rounds of descent on the factors with a proximal step that adjusts their rank.
class Solver {
 public:
  Solver(Context& context, ObservedCells cells, const Settings& settings)
      : report_([this, &context](double) { context.checkpoint(schedule_.progress()); }),
        threaded_(context.threads(), report_),
        serial_(1, report_),
        settings_(settings),
        data_(threaded_, std::move(cells), settings.loss),
        box_(settings.max_abs),
        n_rows_(data_.pattern().n_rows()),
        n_cols_(data_.pattern().n_cols()),
        density_(peak_density(data_)),
        schedule_(data_.magnitude() / std::sqrt(n_cols_) / settings.penalty, settings.tol) {}

  Solution solve(const RowMatrix<double>& start) {
    start_from(start);
    // A start much worse than zero would cost more than it saves, and might overflow.
    if (!(data_.value() + regulariser_ < 2 * data_.value(0))) start_from(start.leftCols(0));
    evaluate_primal(true);
    if (settings_.tol >= kSingleTolerance) run_rounds<float>();
    if (!finished()) run_rounds<double>();
    const auto factors = stacked_.leftCols(rank_) * std::sqrt(feasible_share_);
    return {{factors.topRows(n_rows_), factors.bottomRows(n_cols_)},
            gap_.primal,
            gap_.relative(),
            iterations_,
            converged()};
  }

 private:
  bool converged() const { return gap_.relative() <= settings_.tol; }
  bool finished() const { return converged() || iterations_ >= settings_.max_iter; }

  Context& context() {
    const Index work = data_.pattern().size() * std::max<Index>(rank_, 16);
    return work < kParallelWork ? serial_ : threaded_;
  }

  void start_from(const RowMatrix<double>& start) {
    stacked_ = padded<double>(context(), start);
    rank_ = start.cols();
    evaluate_terms();
  }

  // Returns when finished, or when rounding in Scalar may be what holds the gap up.
  template <class Scalar>
  void run_rounds() {
    Descent<Scalar> descent(context(), data_, box_, settings_.penalty);
    Subspace<Scalar> subspace(descent.pull(), settings_.seed);
    RowMatrix<Scalar> stacked = padded<Scalar>(context(), stacked_.leftCols(rank_));
    while (!finished() && (std::is_same_v<Scalar, double> || schedule_.stalls() < kSingleStalls)) {
      Round round = schedule_.next();
      round.steps = std::min(round.steps, settings_.max_iter - iterations_);
      iterations_ += descent.run(context(), stacked, round);

      const Index rank_before = rank_, width = round_up(rank_ + round.guards, 16);
      if ((n_rows_ + n_cols_) * std::min(width, n_cols_) > kMaxFactorEntries) {
        throw std::length_error("penalty: the solution's factors grow too large; raise it");
      }
      const double threshold = settings_.penalty * descent.scale();
      subspace.track(context(), stacked, rank_, width);
      const double step = proximal_step(width, round.box_weight);
      take_proximal_step(subspace, stacked, step, threshold);

      // The norm on the subspace is free but too small: a gap that passes on it must be proved.
      evaluate_dual(threshold / subspace.inner_norm());
      evaluate_primal(false);
      schedule_.adapt(gap_, rank_, rank_ - rank_before, width - rank_before);
      if (finished()) {
        evaluate_dual(threshold / subspace.norm_bound(context(), threshold, settings_.tol));
      }
      threaded_.checkpoint();
    }
  }

  // The step suits a typical matrix. Where weight gathers on a few cells it overshoots, and is
  // taken again shorter.
  template <class Scalar>
  void take_proximal_step(Subspace<Scalar>& subspace, RowMatrix<Scalar>& stacked, double step,
                          double threshold) {
    const double before = data_.value_at_update() + regulariser_of(stacked);
    // It is measured on the true objective, which may rise by a little of the gap.
    const double allowed = before + 0.1 * std::max(gap_.primal - gap_.dual, settings_.tol * before);
    RowMatrix<Scalar> shrunk;
    for (caution_ = std::max(caution_ / 2, 1.0);; caution_ *= 4) {
      const double length = step / caution_;
      rank_ = subspace.shrink(context(), stacked, length, length * threshold, shrunk);
      stacked_ = padded<double>(context(), shrunk.leftCols(rank_));
      evaluate_terms();
      if (data_.value() + regulariser_ <= allowed || caution_ > kMaxCaution) break;
    }
    stacked.swap(shrunk);
  }

  // Along matrices of a given rank, the loss curves about as a random projection would, whose
  // norm is the sum of these two roots (Marchenko and Pastur). Steps below 2/curvature are stable.
  double proximal_step(Index rank, double box_weight) const {
    const double freedom = static_cast<double>(rank) * (1.0 / n_rows_ + 1.0 / n_cols_);
    const double of_loss = std::pow(std::sqrt(density_) + std::sqrt(freedom), 2);
    const double of_box = box_.idle() ? 0 : box_weight / 5;  // its cells are few
    return 1.5 / (std::min(of_loss, std::max(density_, 1.0)) + of_box);
  }

  // Multipliers give a lower bound once their spectral norm is shrunk to the penalty.
  void evaluate_dual(double shrink) {
    shrink = std::fmin(shrink, 1);
    gap_.dual = data_.dual_value(shrink) - shrink * box_.dual_cost();
  }

  template <class Scalar>
  double regulariser_of(const RowMatrix<Scalar>& stacked) {
    const auto squares = [&](Index begin, Index length) {
      const auto entries = Vector<Scalar>::Map(stacked.data() + begin, length);
      return entries.template cast<double>().squaredNorm();
    };
    return settings_.penalty / 2 * sum_chunks<1>(context(), stacked.size(), kGrain, squares)[0];
  }

  void evaluate_terms() {
    data_.evaluate(context(), stacked_);
    regulariser_ = regulariser_of(stacked_);
  }

  void evaluate_primal(bool must_scan) {
    const double unconstrained = gap_.primal = data_.value() + regulariser_;
    if (must_scan || !box_.idle() || finished() || gap_.relative() <= kScanningGap) {
      feasible_share_ = box_.scan(context(), stacked_, n_rows_);
      gap_.primal = data_.value(feasible_share_) + feasible_share_ * regulariser_;
    }
    // The gap is a sum of Fenchel-Young gaps, one for each term, and the cost of each scaling.
    gap_.from_smoothing = data_.mismatch();
    gap_.from_box = std::abs(gap_.primal - unconstrained + box_.dual_cost() - box_.alignment());
    gap_.from_descent = std::abs(regulariser_ - data_.alignment() + box_.alignment()) +
                        std::abs(data_.dual_value() - box_.dual_cost() - gap_.dual);
  }

  const Context::Observer report_;  // overrides the shares that inner steps report
  Context threaded_, serial_;
  const Settings settings_;
  DataTerm data_;
  BoxTerm box_;
  const Index n_rows_, n_cols_;
  const double density_;
  Schedule schedule_;

  RowMatrix<double> stacked_;
  Index rank_ = 0;
  double regulariser_ = 0, feasible_share_ = 1;
  double caution_ = 1;  // divides the proximal step
  Gap gap_;
  Index iterations_ = 0;
};

double largest_magnitude(Context& context, std::span<const double> values) {
  constexpr Index kChunk = 1 << 18;
  Vector<double> peaks = Vector<double>::Zero(std::ssize(values) / kChunk + 1);
  context.for_chunks(std::ssize(values), kChunk, [&](Index begin, Index end, int) {
    peaks[begin / kChunk] = Vector<double>::Map(&values[begin], end - begin).cwiseAbs().maxCoeff();
  });
  return peaks.maxCoeff();
}

}  // namespace

Solution solve(Context& context, const Observations& data, const Settings& settings,
               const Factors& start) {
  if (data.n_rows < data.n_cols) {  // the subspace lives on the shorter side
    Solution solution =
        solve(context, {data.cols, data.rows, data.values, data.n_cols, data.n_rows}, settings,
              {start.right, start.left});
    solution.factors.left.swap(solution.factors.right);
    return solution;
  }
  const double peak = largest_magnitude(context, data.values);
  if (peak == 0) return {{RowMatrix<double>(data.n_rows, 0), RowMatrix<double>(data.n_cols, 0)}};

  // The solver works in a unit near the largest value: a power of 4, so that no bit is lost.
  const double root_unit = std::ldexp(1.0, std::ilogb(peak) / 2), unit = root_unit * root_unit;
  const double loss_unit = settings.loss == Loss::kNorm ? 1 : unit;
  Settings scaled = settings;
  scaled.penalty /= loss_unit;
  scaled.max_abs /= unit;
  RowMatrix<double> stacked(data.n_rows + data.n_cols, start.left.cols());
  if (stacked.size() > 0) stacked << start.left / root_unit, start.right / root_unit;

  Solution solution = Solver(context, collapse_repeats(context, data, unit), scaled).solve(stacked);
  solution.factors.left *= root_unit;
  solution.factors.right *= root_unit;
  solution.objective *= unit * loss_unit;
  return solution;
}

}  // namespace malocate::lasso
