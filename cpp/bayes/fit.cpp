#include "bayes/fit.hpp"

#include "bayes/gauge.hpp"
#include "bayes/sweep.hpp"

namespace malocate::bayes {
namespace {

constexpr Index kMaxRank = 253;
constexpr double kNoiseFloor = 1e-12;

class Estimator {
 public:
  Estimator(Context& context, const Problem& problem, std::uint64_t seed)
      : context_(context), problem_(problem), sweeper_(context, problem), random_(seed) {
    for (int side : {0, 1}) {
      Side& own = model.sides[side];
      own.size = problem.sides[side].size();
      own.coordinates.resize(1);
      own.coordinates[0].prior_variance = 0.1;
      own.set_rank(0);
      own.column(kNoiseScale).setOnes();
    }
    max_rank_ = std::min({kMaxRank, model.sides[0].size, model.sides[1].size});
  }

  void start_from(const Factors& start, double noise) {
    const Index rank = std::min(start.left.cols(), max_rank_);
    model.level = (start.offset - problem_.centre) / problem_.scale;
    model.noise = std::clamp(noise / problem_.scale / problem_.scale, 1e-6, 1.0);
    for (int side : {0, 1}) model.sides[side].set_rank(rank);
    for (Index k = 0; k < rank; ++k) {
      const double norms[] = {start.left.col(k).norm() / std::sqrt(start.left.rows()),
                              start.right.col(k).norm() / std::sqrt(start.right.rows())};
      if (norms[0] * norms[1] == 0) continue;
      for (int side : {0, 1}) {
        const double factor = std::sqrt(norms[1 - side] / norms[side] / problem_.scale);
        for (Index row = 0; row < model.sides[side].size; ++row) {
          model.sides[side].factors()(row, k) = static_cast<float>(
              factor * (side ? start.right : start.left)(problem_.sides[side].original[row], k));
        }
      }
    }
    for (int side : {0, 1}) extract_offsets(model, side);
    orthogonalise(context_, model);
    for (Side& own : model.sides) {
      for (Index k = 0; k <= rank; ++k) {
        own.coordinates[k].spread = own.column(kOffset + k).squaredNorm() / own.size;
        own.coordinates[k].prior_variance =
            own.coordinates[k].spread + (k ? threshold_variance() : 1e-3 * model.noise);
      }
    }
    for (int pass = 0; pass < 3; ++pass)
      for (int side : {0, 1}) learn_variances(side, sweeper_.sweep(model, side, settings(0)));
    regauge(context_, model);
  }

  bool run() {
    iterate(1, 1);
    iterate(1, 1);
    double best = 1e30;
    int stalled = 0;
    bool converged = false;
    Index most_found = 0;
    for (int round = 0; round < 300 && !converged; ++round) {
      adapt_rank();
      const float relaxation = 1.1 + 0.7 * (1 - kept_);
      for (int sweep = 0; sweep < 4; ++sweep) iterate(relaxation, 1);
      regauge(context_, model);
      const Index found = count_found();
      const bool moving =
          best - error_ > 0.005 * error_ * std::max(1 - kept_, 0.2) || found > most_found;
      stalled = moving ? 0 : stalled + 1;
      best = std::min(best, error_);
      most_found = std::max(most_found, found);
      converged = stalled >= 2 || model.noise <= kNoiseFloor;
    }
    prune();
    for (int sweep = 0; sweep < 3; ++sweep) iterate(1.2, 1);
    return converged;
  }

  Model model;
  double kept_ = 1, error_ = 1;
  std::array<bool, 2> offsets_{true, true};

 private:
  double threshold_variance() const {
    const double sides = std::sqrt(double(model.sides[0].size) * model.sides[1].size);
    return std::sqrt(model.noise / kept_ * sides / problem_.cells);
  }

  Index count_found() const {
    Index found = 0;
    for (Index k = 0; k < model.rank(); ++k) found += model.quality(k) > 0.25;
    return found;
  }

  void adapt_rank() {
    const Index found = count_found(), before = model.rank();
    Index rank = found + std::max<Index>(3, found * (found + 1 >= before ? 0.5 : 0.1));
    if (before == 0) rank = 5;
    rank = std::min(rank, max_rank_);
    const double variance = threshold_variance();
    for (Side& own : model.sides) {
      if (rank != before) own.set_rank(rank);
      for (Index k = 0; k < rank; ++k) {
        Coordinate& coordinate = own.coordinates[k + 1];
        if (k < before && model.quality(k) > 1e-4) continue;
        coordinate = {0, variance, variance, 0, 0};
        for (float& value : own.factors().col(k))
          value = (random_.uniform() - 0.5) * std::sqrt(12 * 0.1 * variance);
      }
    }
  }

  void prune() {
    Index strong = 0, kept = 0;
    while (strong < model.rank() && model.quality(strong) > 0.8) ++strong;
    while (kept < model.rank() && model.quality(kept) > 0.1) ++kept;
    if (strong > 0 && strong < kept && model.quality(strong) < model.quality(strong - 1) - 0.35)
      kept = strong;
    for (int side : {0, 1}) {
      Side& own = model.sides[side];
      own.set_rank(kept);
      offsets_[side] = own.coordinates[0].resolved > std::min(0.5, 5 / std::sqrt(own.size)) &&
                       own.coordinates[0].spread > 1e3 * kNoiseFloor;
      if (!offsets_[side]) {
        own.column(kOffset).setZero();
        own.coordinates[0].prior_variance = 1e-12 * model.noise;
      }
    }
  }

  SweepSettings settings(float relaxation) const {
    double rank = 0;
    for (Index k = 0; k < model.rank(); ++k) rank += model.quality(k) * model.quality(k);
    const double narrow = std::min(model.sides[0].size, model.sides[1].size);
    const double share = 1 - 1 * rank / (model.sides[0].size + model.sides[1].size);
    return {relaxation, float(share),
            float((1 + 1 * std::pow(narrow, -2.0 / 3)) * std::pow(1 - rank / (narrow + 1), -0.7)),
            float(0.5 * std::pow(std::max(1 - error_, 0.0), 4))};
  }

  void learn_variances(int side, const SweepSums& sums) {
    Side& own = model.sides[side];
    for (Index k = 0; k <= own.rank(); ++k) {
      own.coordinates[k].variance = sums.coordinates[k].cell_variance / sums.cells.kept;
      own.coordinates[k].variance_per_doubt =
          sums.coordinates[k].cell_variance / (sums.cells.doubt + 1e-30);
      own.coordinates[k].resolved = sums.coordinates[k].cell_resolved / sums.cells.kept;
    }
    kept_ = sums.cells.kept / sums.cells.weight;
  }

  void iterate(float relaxation, int) {
    for (int side : {0, 1}) {
      context_.checkpoint();
      const SweepSums sums = sweeper_.sweep(model, side, settings(relaxation));
      learn_variances(side, sums);
      Side& own = model.sides[side];
      const double size = own.size;
      for (Index k = 0; k <= own.rank(); ++k) {
        if (k == 0 && !offsets_[side]) continue;
        Coordinate& coordinate = own.coordinates[k];
        const auto& total = sums.coordinates[k];
        const double drift = total.value / size, mean = coordinate.prior_mean + drift;
        choose_prior_mean(model, side, k, mean, std::max(total.square / size - drift * drift, 0.0));
        const double evidence = coordinate.spread * size / (total.resolved + 1e-20);
        coordinate.prior_variance =
            std::clamp(std::sqrt(coordinate.prior_variance * evidence),
                       0.5 * coordinate.prior_variance, 1e3 * coordinate.prior_variance);
        if (k == 0)
          coordinate.prior_variance =
              std::max(evidence, 0.01 * model.noise * size / sums.cells.kept);
        coordinate.prior_variance = std::clamp(coordinate.prior_variance, 1e-12, 1e6);
      }
      model.level += sums.cells.residual / sums.cells.weight;
      const double target = sums.cells.square / sums.cells.kept;
      model.noise = std::clamp(model.noise * std::pow(target / model.noise, 0.5), kNoiseFloor, 1e3);
      error_ = model.noise / kept_;
    }
  }

  Context& context_;
  const Problem& problem_;
  Sweeper sweeper_;
  Random random_;
  Index max_rank_;
};

}  // namespace

Fit fit(Context& context, const Observations& data, const Factors* start, double start_noise,
        std::uint64_t seed) {
  const Problem problem = lay_out(context, data);
  Fit result;
  result.factors = {RowMatrix<double>(data.n_rows, 0), RowMatrix<double>(data.n_cols, 0),
                    problem.centre};
  result.doubts = {Vector<double>::Zero(data.n_rows), Vector<double>::Zero(data.n_cols)};
  if (problem.scale == 0) return result;
  Estimator estimator(context, problem, seed);
  if (start) estimator.start_from(*start, start_noise);
  result.converged = estimator.run();
  const Model& model = estimator.model;
  const Index rank = model.rank();
  const double variance = problem.scale * problem.scale;
  for (int side : {0, 1}) {
    const Side& own = model.sides[side];
    RowMatrix<double> packed =
        RowMatrix<double>::Ones(own.size, rank + estimator.offsets_[0] + estimator.offsets_[1]);
    packed.leftCols(rank) = own.factors().cast<double>();
    if (estimator.offsets_[side])
      packed.col(rank + (side && estimator.offsets_[0])) = own.column(kOffset).cast<double>();
    packed *= std::sqrt(problem.scale);
    auto& out = side ? result.factors.right : result.factors.left;
    out = packed.colwise().mean().replicate(problem.sides[side].full_size, 1);
    double unseen = own.coordinates[0].prior_variance;
    for (Index k = 1; k <= rank; ++k)
      unseen += own.coordinates[k].prior_variance *
                model.sides[1 - side].column(kOffset + k).squaredNorm() /
                model.sides[1 - side].size;
    result.doubts[side].setConstant(variance * unseen);
    for (Index row = 0; row < own.size; ++row) {
      out.row(problem.sides[side].original[row]) = packed.row(row);
      result.doubts[side][problem.sides[side].original[row]] = variance * own.state(row, kDoubt);
    }
  }
  result.factors.offset += problem.scale * model.level;
  result.noise_variance = variance * (model.noise + std::min(model.noise, problem.repeat_variance) *
                                                        (1 / problem.averaging - 1));
  result.degrees_of_freedom = (1 - estimator.kept_) * problem.cells;
  return result;
}

}  // namespace malocate::bayes
