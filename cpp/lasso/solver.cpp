#include "lasso/solver.hpp"

#include <cmath>
#include <stdexcept>

#include "lasso/descent.hpp"
#include "lasso/subspace.hpp"

namespace malocate::lasso {
namespace {

// Single precision serves tolerances down to this.
constexpr double kSingleTolerance = 2e-5;
// Cells times rank below which a second thread costs more than it gives.
constexpr Index kParallelWork = 1 << 22;
constexpr Index kGuards = 16;
constexpr Index kMaxFactorEntries = 2'000'000'000;

// The duality gap, and the shares of it that the three approximations are to blame for.
struct Gap {
  double primal = 0, dual = 0;
  double from_smoothing = 0, from_box = 0, from_descent = 0;

  double relative() const { return std::max(primal - dual, 0.0) / primal; }
};

// The share of cells observed in the fullest row or column, with repeats counted.
double peak_density(const DataTerm& data) {
  const Pattern& cells = data.pattern();
  const auto longest = [](const Grouping& groups) {
    std::int64_t most = 0;
    for (std::size_t i = 1; i < groups.starts.size(); ++i) {
      most = std::max(most, groups.starts[i] - groups.starts[i - 1]);
    }
    return static_cast<double>(most);
  };
  return data.counts().mean() * std::max(longest(cells.by_row()) / cells.n_cols(),
                                         longest(cells.by_col()) / cells.n_rows());
}

// Alternates rounds of descent on the factors with a proximal step that adjusts their rank.
class Solver {
 public:
  Solver(Context& context, ObservedCells cells, const Settings& settings, RowMatrix<double> start)
      : context_(context),
        serial_(1, [&context](double done) { context.checkpoint(done); }),
        settings_(settings),
        data_(context, std::move(cells), settings.loss),
        box_(settings.max_abs),
        n_rows_(data_.pattern().n_rows()),
        n_cols_(data_.pattern().n_cols()),
        density_(peak_density(data_)),
        stacked_(padded<double>(start)),
        rank_(start.cols()) {}

  Solution solve() {
    evaluate_primal(rank_ > 0);
    if (rank_ > 0 && !(gap_.primal < 2 * data_.value(0))) {  // zero is the better start
      stacked_.resize(n_rows_ + n_cols_, rank_ = 0);
      box_ = BoxTerm(settings_.max_abs);
      evaluate_primal(true);
    }
    if (settings_.tol >= kSingleTolerance) run_rounds<float>();
    if (!finished()) run_rounds<double>();
    const auto factors = stacked_.leftCols(rank_) * std::sqrt(shrink_);
    return {{factors.topRows(n_rows_), factors.bottomRows(n_cols_)},
            gap_.primal,
            gap_.relative(),
            iterations_,
            converged_};
  }

 private:
  bool finished() const { return converged_ || iterations_ >= settings_.max_iter; }

  Context& context() {
    return data_.pattern().size() * std::max(rank_, kGuards) < kParallelWork ? serial_ : context_;
  }

  // Returns when finished, or when rounding in Scalar may be what holds the gap up.
  template <class Scalar>
  void run_rounds() {
    Descent<Scalar> descent(data_, box_, settings_.penalty);
    Subspace<Scalar> subspace(descent.pull(), settings_.seed);
    RowMatrix<Scalar> stacked = padded<Scalar>(stacked_.leftCols(rank_));
    stalls_ = 0;
    while (!finished() && (std::is_same_v<Scalar, double> || stalls_ < 12)) {
      const Index length =
          rank_ == 0 ? 1 : std::min(round_length_, settings_.max_iter - iterations_);
      descent.run(context(), stacked, length, least_scale_, box_weight_);
      iterations_ += length;

      const Index before = rank_, guards = guards_ + (-(rank_ + guards_) & (kGuards - 1));
      if ((n_rows_ + n_cols_) * std::min(rank_ + guards, n_cols_) > kMaxFactorEntries) {
        throw std::length_error("penalty: the solution's factors grow too large; raise it");
      }
      subspace.track(context(), stacked, rank_, guards);
      const double step = proximal_step(rank_ + guards);
      const double ridge = settings_.penalty * descent.scale();
      rank_ = subspace.shrink(context(), stacked, step, step * ridge, settings_.max_rank);
      stacked_ = padded<double>(stacked.leftCols(rank_));

      const bool capped = before == settings_.max_rank && rank_ == before;
      const double norm = subspace.inner_norm(context(), !capped);
      evaluate_dual(norm / descent.scale());
      evaluate_primal(false);
      if (gap_.relative() <= settings_.tol || finished()) {
        if (!capped)
          evaluate_dual(subspace.norm_bound(context(), ridge, settings_.tol) / descent.scale());
        converged_ = gap_.relative() <= settings_.tol;
      }
      if (top_scale_ == 0) top_scale_ = norm / settings_.penalty, least_scale_ = 0.005 * top_scale_;
      if (ridge < 0.5 * norm) data_.shrink_multiplier(ridge / norm);
      adapt(rank_ - before, guards);
      context_.checkpoint(std::log(best_gap_) / std::log(settings_.tol));
    }
  }

  // The loss curves along matrices of a given rank about as a random projection would, whose
  // norm is the sum of these two roots (Marchenko and Pastur).
  double proximal_step(Index rank) const {
    const double freedom = static_cast<double>(rank) * (1.0 / n_rows_ + 1.0 / n_cols_);
    const double curvature = std::pow(std::sqrt(density_) + std::sqrt(freedom), 2);
    return 1.5 /
           (std::min(curvature, std::max(density_, 1.0)) + (box_.idle() ? 0 : box_weight_ * 0.2));
  }

  // Any multipliers give a lower bound once they are scaled to a spectral norm of the penalty.
  void evaluate_dual(double norm) {
    const double shrink = std::min(1.0, settings_.penalty / norm);
    gap_.dual = data_.dual_value(shrink) - shrink * box_.dual_cost();
  }

  void evaluate_primal(bool must_scan) {
    data_.evaluate(context(), stacked_);
    const double regulariser = settings_.penalty * stacked_.squaredNorm() / 2;
    const double unconstrained = gap_.primal = data_.value() + regulariser;
    // Early iterates say little about whether the box will bind.
    if (must_scan || !box_.idle() || finished() ||
        gap_.relative() <= std::max(settings_.tol, 0.1)) {
      shrink_ = box_.scan(context(), stacked_, n_rows_);
      gap_.primal = data_.value(shrink_) + shrink_ * regulariser;
    }
    gap_.from_smoothing = data_.value() + data_.alignment() - data_.dual_value();
    gap_.from_box = std::abs(gap_.primal - unconstrained + box_.dual_cost() - box_.alignment());
    gap_.from_descent = std::abs(regulariser - data_.alignment() + box_.alignment()) +
                        std::abs(data_.dual_value() - box_.dual_cost() - gap_.dual);
  }

  // Smoothing and a soft box make the descent easier and the multipliers slower, so each is set
  // to keep its share of the gap level with the descent's.
  void adapt(Index gained, Index guards) {
    const bool growing = 4 * gained > 3 * guards;
    guards_ = growing ? std::max(kGuards, Index(rank_ * 1)) : kGuards;
    const double gap = gap_.relative();
    if (growing) {
      round_length_ = 5;
    } else {
      const double hi = 2, lo = 0.1, by = 1.5;
      const double scale = least_scale_;
      if (gap_.from_smoothing > hi * gap_.from_descent) least_scale_ /= by;
      if (gap_.from_smoothing < lo * gap_.from_descent && gap > 0.3 * best_gap_)
        least_scale_ = std::min(scale * by, 0.03 * top_scale_);
      if (gap_.from_box > hi * gap_.from_descent) box_weight_ *= by;
      if (gap_.from_box < lo * gap_.from_descent && !box_.idle())
        box_weight_ = std::max(box_weight_ / by, 1.0);
      round_length_ = std::max<Index>(round_length_, 10);
      if (gap > 0.7 * best_gap_) round_length_ = std::min<Index>(round_length_ * 1.3, 200);
      stalls_ = gap < 0.9 * best_gap_ ? 0 : stalls_ + 1;
    }
    best_gap_ = std::min(best_gap_, gap);
  }

  Context& context_;
  Context serial_;
  const Settings settings_;
  DataTerm data_;
  BoxTerm box_;
  const Index n_rows_, n_cols_;
  const double density_;

  RowMatrix<double> stacked_;
  Index rank_;
  double shrink_ = 1;  // makes the matrix feasible
  Gap gap_;
  Index iterations_ = 0;
  bool converged_ = false;

  Index guards_ = kGuards, round_length_ = 10, stalls_ = 0;
  double top_scale_ = 0, least_scale_ = 0, box_weight_ = 1;
  double best_gap_ = std::numeric_limits<double>::infinity();
};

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
  const double peak = Vector<double>::Map(data.values.data(), data.size()).cwiseAbs().maxCoeff();
  if (peak == 0) return {{RowMatrix<double>(data.n_rows, 0), RowMatrix<double>(data.n_cols, 0)}};

  // The solver works in a unit near the largest value: a power of 4, so that no bit is lost.
  const double root_unit = std::ldexp(1.0, std::ilogb(peak) / 2), unit = root_unit * root_unit;
  const double loss_unit = settings.loss == Loss::kNorm ? 1 : unit;
  Settings scaled = settings;
  scaled.penalty /= loss_unit;
  scaled.max_abs /= unit;
  RowMatrix<double> stacked(data.n_rows + data.n_cols, start.left.cols());
  if (stacked.size() > 0) stacked << start.left / root_unit, start.right / root_unit;

  Solution solution =
      Solver(context, collapse_repeats(context, data, unit), scaled, stacked).solve();
  solution.factors.left *= root_unit;
  solution.factors.right *= root_unit;
  solution.objective *= unit * loss_unit;
  return solution;
}

}  // namespace malocate::lasso
