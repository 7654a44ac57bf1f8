#include "bayes/fit.hpp"

#include <limits>
#include <stdexcept>

#include "bayes/gauge.hpp"
#include "bayes/pattern.hpp"
#include "bayes/priors.hpp"
#include "bayes/rank.hpp"

namespace malocate::bayes {
namespace {

constexpr int kSweepsPerRound = 4;
// A round has stalled if it gains less than this share of the error that the fit answers for.
// Noise scales go on shaving the training error long after predictions have stopped improving.
constexpr double kTolerance = 0.005, kToleranceWithScales = 0.015;
// Signal that is yet to be found also looks like uneven noise. So noise scales are learnt only
// once a round gains less than kSlowGain, or from the start if no product of normals (kurtosis 9)
// could explain the tails.
constexpr double kSlowGain = 0.03, kWildKurtosis = 20;
// Unevenness must pass the first to be learnt at all, and counts as none below the second.
constexpr double kClearlyUneven = 0.06, kEven = 0.03;
// A fit answers for at least this share of its error, so that one which finds nothing can stop.
constexpr double kLeastAnswered = 0.2;
// The more of each cell a fit absorbs, the worse its conditioning, and the more over-relaxation
// pays.
constexpr double kLeastRelaxation = 1.1, kMostRelaxation = 1.8;
// Residuals that keep less than this share of each cell say little of the noise.
constexpr double kLeastKept = 0.35;
// Normal residuals stay below this kurtosis, give or take the second over √cells: four errors.
constexpr double kNormalKurtosis = 3.3, kKurtosisChance = 20;
// The largest singular value of noise rises as the components confine the residuals to fewer
// dimensions, by this power of the share left. It is measured, and −1 bounds it.
constexpr double kConfinement = -0.7;

class Estimator {
 public:
  Estimator(Context& context, const Problem& problem, const Assumptions& assumptions,
            std::uint64_t seed)
      : context_(context),
        problem_(problem),
        assumptions_(assumptions),
        sweeper_(context, problem),
        random_(seed) {
    auto features = pattern_features(context, problem, random_);
    for (int side : {0, 1}) {
      Side& own = model_.sides[side];
      own.size = problem.sides[side].size();
      own.features = std::move(features[side]);
      own.set_rank(0);
      own.coordinates[0].prior_variance = 0.1;
      own.column(kNoiseScale).setOnes();
    }
  }

  // A start has estimates but no variances: a few sweeps that move nothing supply them.
  void start_from(const Start& start) {
    import_start(start, problem_, model_);
    for (int side : {0, 1}) extract_offsets(model_, side);
    orthogonalise(context_, model_);
    for (Side& side : model_.sides) {
      for (Index k = 0; k <= side.rank(); ++k) {
        side.coordinates[k].prior_variance =
            k > 0 ? threshold_variance(model_, problem_.cells) : 1e-3 * model_.noise;
      }
    }
    rebase_priors(context_, model_);
    for (int side : {0, 1, 0, 1, 0, 1}) {
      context_.checkpoint();
      learn_posterior_variances(model_, side, sweeper_.sweep(model_, side, settings(0)));
    }
    change_basis();
  }

  Estimate run() {
    if (problem_.scale == 0) return constant();
    sweep(2, 1);
    if (kurtosis_ > kWildKurtosis) {
      learning_scales_ = true;
      sweep(3, 1);
    }
    const bool converged = search();
    const bool clear = prune(model_);
    sweep(3, kLeastRelaxation);
    Estimate estimate = export_estimate(problem_, model_);
    estimate.converged = converged;
    const double normal =
        kNormalKurtosis + kKurtosisChance / std::sqrt(static_cast<double>(problem_.cells));
    const bool plain_noise = model_.kept < kLeastKept || (!is_uneven() && kurtosis_ < normal);
    estimate.textbook = model_.noise < 10 * kNoiseFloor || (clear && plain_noise);
    return estimate;
  }

 private:
  Estimate constant() {
    for (Side& side : model_.sides) side.has_offsets = false;
    return export_estimate(problem_, model_);
  }

  // Alternates new probes, sweeps and changes of basis. Returns whether the error settled.
  bool search() {
    constexpr double kUnknown = std::numeric_limits<double>::infinity();
    double least_error = kUnknown;
    for (int round = 0, stalled = 0; round < assumptions_.max_rounds; ++round) {
      done_ = round / (round + 8.0);
      renew_probes(model_, problem_.cells, random_);
      sweep(kSweepsPerRound, std::lerp(kMostRelaxation, kLeastRelaxation, model_.kept));
      change_basis();

      const double gain = least_error / model_.error() - 1;
      least_error = std::min(least_error, model_.error());
      const double tolerance = learning_scales_ ? kToleranceWithScales : kTolerance;
      stalled = gain > tolerance * std::max(1 - model_.kept, kLeastAnswered) ? 0 : stalled + 1;
      if (!learning_scales_ && gain < kSlowGain && is_uneven() && assumptions_.unevenness > 0) {
        learning_scales_ = true;
        least_error = kUnknown;
        stalled = 0;
      }
      if (stalled >= 2 || model_.noise <= kNoiseFloor) return true;
    }
    return false;
  }

  bool is_uneven() const { return std::max(unevenness_[0], unevenness_[1]) > kClearlyUneven; }

  void change_basis() {
    settle_offsets(context_, model_);
    orthogonalise(context_, model_);
    rebase_priors(context_, model_);
  }

  void sweep(int times, double relaxation) {
    for (int pass = 0; pass < 2 * times; ++pass) {
      context_.checkpoint(done_);
      const int side = pass % 2;
      const SweepSums sums = sweeper_.sweep(model_, side, settings(relaxation));
      learn_posterior_variances(model_, side, sums);
      learn_priors(context_, model_, side, sums);
      learn_noise(model_, side, sums);
      kurtosis_ = sums.cells.fourth * sums.cells.freedom / (std::pow(sums.cells.square, 2) + 1e-30);
      unevenness_[side] = measure_unevenness(model_.sides[side], sums);
      const bool learnt = learning_scales_ && unevenness_[side] > kEven;
      model_.sides[side].unevenness =
          learnt ? std::min(unevenness_[side], assumptions_.unevenness) : 0;
    }
  }

  // Belief propagation is exact for a vanishing ratio of rank to size. These correct for the ratio.
  SweepSettings settings(double relaxation) const {
    double rank = 0;
    for (Index k = 0; k < model_.rank(); ++k) rank += std::pow(model_.quality(k), 2);
    const auto rows = static_cast<double>(model_.sides[0].size + model_.sides[1].size);
    const auto shorter = static_cast<double>(model_.shorter_side());
    // The largest singular value of noise strays by size^(−2/3).
    const double edge =
        (1 + std::pow(shorter, -2.0 / 3)) * std::pow(1 - rank / (shorter + 1), kConfinement);
    // While most of the variance is unexplained, large residuals are signal.
    const double explained = std::max(1 - model_.error(), 0.0);
    return {.relaxation = static_cast<float>(relaxation),
            .free_share = static_cast<float>(1 - rank / rows),
            .reaction = static_cast<float>(assumptions_.caution * edge),
            .wariness = static_cast<float>(0.5 * std::pow(explained, 4))};
  }

  Context& context_;
  const Problem& problem_;
  const Assumptions assumptions_;
  Sweeper sweeper_;
  Random random_;
  Model model_;
  bool learning_scales_ = false;
  double kurtosis_ = 3, done_ = 0;
  std::array<double, 2> unevenness_{};
};

}  // namespace

Estimate fit(Context& context, const Observations& data, const Assumptions& assumptions,
             const std::optional<Start>& start, std::uint64_t seed) {
  if (data.size() == 0) throw std::invalid_argument("data has no observations");
  if (start &&
      (start->factors[0].rows() != data.n_rows || start->factors[1].rows() != data.n_cols ||
       start->factors[0].cols() != start->factors[1].cols())) {
    throw std::invalid_argument("warm_start does not have the shape of data");
  }
  const Problem problem = lay_out(context, data);
  Estimator estimator(context, problem, assumptions, seed);
  if (start && problem.scale > 0) estimator.start_from(*start);
  Estimate estimate = estimator.run();
  estimate.links = find_links(context, problem);
  return estimate;
}

}  // namespace malocate::bayes
