#include "bayes/priors.hpp"

#include "linalg/dense.hpp"

namespace malocate::bayes {
namespace {

// The prior on the slopes lets the features together explain this share of what the rest does.
constexpr float kFeatureShare = 0.5f;
// A coordinate that the trend explained fully would look unresolved, and be pruned. So its spread
// is at least this share of the trend's.
constexpr double kLeastOwnSpread = 0.1;
// Offsets can return from this share of the variance with which a row's mean is measured.
constexpr double kLeastOffsetShare = 0.01;
// No variance of standardised data comes near this, unless a fit is diverging.
constexpr double kDiverged = 1e6;

// Regresses the coordinates on the orthonormal features.
void learn_trend(Context& context, Side& side) {
  if (side.features.size() == 0) return;
  const float odds =
      kFeatureShare * static_cast<float>(side.size) / static_cast<float>(side.features.cols());
  Matrix<float> slopes(side.features.cols(), side.rank() + 1);
  multiply<float>(context, View<const float>(side.features).transposed(), side.values(), slopes,
                  odds / (1 + odds));
  multiply<float>(context, side.features, slopes,
                  side.trend.block(0, kOffset, side.size, slopes.cols()));
  for (Index k = 0; k <= side.rank(); ++k) {
    side.coordinates[k].trend_spread = slopes.col(k).squaredNorm() / static_cast<float>(side.size);
  }
}

// A component gets a prior mean only if its mean is clearly not zero.
void set_prior_mean(Model& model, int side, Index k, double mean, double variance) {
  const auto size = static_cast<double>(model.sides[side].size);
  Coordinate& coordinate = model.sides[side].coordinates[k];
  const bool shifted =
      k > 0 && mean * mean * size > kClearly * kClearly * (variance + coordinate.variance);
  coordinate.prior_mean = shifted ? mean : 0;
  coordinate.spread = std::max(std::max(variance, 0.0) + (shifted ? 0 : mean * mean),
                               kLeastOwnSpread * coordinate.trend_spread);
}

}  // namespace

void learn_posterior_variances(Model& model, int side, const SweepSums& sums) {
  for (Index k = 0; k <= model.rank(); ++k) {
    Coordinate& coordinate = model.sides[side].coordinates[k];
    const auto& total = sums.coordinates[k];
    coordinate.variance = total.cell_variance / sums.cells.kept_weight;
    coordinate.variance_per_doubt = total.cell_variance / (sums.cells.doubt + 1e-30);
    coordinate.resolved = total.cell_resolved / sums.cells.kept_weight;
  }
  model.kept = sums.cells.kept_weight / sums.cells.weight;
}

void learn_priors(Context& context, Model& model, int side, const SweepSums& sums) {
  Side& own = model.sides[side];
  const auto size = static_cast<double>(own.size);
  for (Index k = own.has_offsets ? 0 : 1; k <= own.rank(); ++k) {
    Coordinate& coordinate = own.coordinates[k];
    const auto& total = sums.coordinates[k];
    const double drift = total.deviation / size;
    set_prior_mean(model, side, k, coordinate.prior_mean + drift,
                   total.square / size - drift * drift);
    // MacKay's update. The two sides of a weak component would seesaw without damping.
    const double target = coordinate.spread * size / (total.resolved + 1e-20);
    double& variance = coordinate.prior_variance;
    variance =
        k > 0 ? std::sqrt(variance * target)
              : std::max(target, kLeastOffsetShare * model.noise * size / sums.cells.kept_weight);
    variance = std::clamp(variance, kNoiseFloor, kDiverged);
  }
  learn_trend(context, own);
}

void learn_noise(Model& model, int side, const SweepSums& sums) {
  model.level += sums.cells.residual / sums.cells.weight;
  // Half the step, since the leverages take a sweep to follow the noise.
  const double step = std::sqrt(sums.cells.square / sums.cells.freedom);
  model.noise = std::clamp(model.noise * step, kNoiseFloor, kDiverged);
  Side& own = model.sides[side];
  if (own.unevenness > 0) {
    own.column(kNoiseScale) /= std::exp(own.column(kNoiseScale).array().log().mean());
  }
}

double measure_unevenness(const Side& side, const SweepSums& sums) {
  // Each row's term is 2·χ²₁ under even noise, so chance gives 2 a row, give or take √(8 / rows).
  const auto size = static_cast<double>(side.size);
  const double ratio = sums.cells.square / sums.cells.freedom + 1e-30;
  const double chance = 2 * size + 8 * std::sqrt(size);
  return (sums.cells.dispersion / (ratio * ratio) - chance) / sums.cells.freedom;
}

void rebase_priors(Context& context, Model& model) {
  for (int side : {0, 1}) {
    Side& own = model.sides[side];
    learn_trend(context, own);
    Vector<double> total = Vector<double>::Zero(own.rank() + 1), square = total, row = total;
    for (Index i = 0; i < own.size; ++i) {
      row = own.values().row(i).cast<double>();
      if (own.trend.size() > 0) row -= own.trend.row(i).segment(kOffset, row.size()).cast<double>();
      total += row;
      square += row.cwiseAbs2();
    }
    for (Index k = 0; k <= own.rank(); ++k) {
      // A prior variance is the spread of the estimates plus what the data leave unresolved.
      Coordinate& coordinate = own.coordinates[k];
      const double unresolved =
          std::max({coordinate.prior_variance - coordinate.spread,
                    std::min(coordinate.variance, coordinate.prior_variance), kNoiseFloor});
      const double mean = total[k] / static_cast<double>(own.size);
      set_prior_mean(model, side, k, mean, square[k] / static_cast<double>(own.size) - mean * mean);
      coordinate.prior_variance = coordinate.spread + unresolved;
    }
  }
}

}  // namespace malocate::bayes
