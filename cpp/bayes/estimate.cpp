#include "bayes/estimate.hpp"

#include "bayes/rank.hpp"

namespace malocate::bayes {
namespace {

// The side's factors, then a column for the rows' offsets and one for the columns', if present.
RowMatrix<double> with_offsets(const Model& model, int side) {
  const auto& [rows, cols] = model.sides;
  const Side& own = model.sides[side];
  RowMatrix<double> all =
      RowMatrix<double>::Ones(own.size, model.rank() + rows.has_offsets + cols.has_offsets);
  all.leftCols(model.rank()) = own.factors().cast<double>();
  if (own.has_offsets) {
    all.col(model.rank() + (side == 1 && rows.has_offsets)) = own.column(kOffset).cast<double>();
  }
  return all;
}

// The doubt of a row that nothing is known about.
double prior_doubt(const Model& model, int side) {
  const Side &own = model.sides[side], &other = model.sides[1 - side];
  double doubt = own.coordinates[0].prior_variance;
  for (Index k = 1; k <= model.rank(); ++k) {
    const Coordinate& partner = other.coordinates[k];
    doubt += own.coordinates[k].prior_variance *
             (partner.spread + partner.prior_mean * partner.prior_mean);
  }
  return std::max<double>(doubt, own.column(kDoubt).maxCoeff());
}

// The share of a row's doubt that its mean over all its partners keeps.
double share_in_mean(const Model& model, int side) {
  const Side &own = model.sides[side], &other = model.sides[1 - side];
  double share = own.has_offsets ? own.coordinates[0].variance_per_doubt : 0;
  for (Index k = 0; k < model.rank(); ++k) {
    share += own.coordinates[k + 1].variance_per_doubt * std::pow(other.factors().col(k).mean(), 2);
  }
  return std::min(share, 1.0);
}

// Back from a typical cell's mean to a single observation.
double observation_noise(const Problem& problem, const Model& model) {
  if (problem.repeats == 0) return model.noise;
  const double misfit = model.noise - problem.repeat_variance;
  if (misfit > 0) return misfit + problem.repeat_variance / problem.mean_inverse_count;
  // The residuals and the repeats then measure the same thing, so they are pooled.
  const double freedom = model.kept * static_cast<double>(problem.cells);
  const double share = freedom / (freedom + static_cast<double>(problem.repeats));
  return (problem.repeat_variance + share * misfit) / problem.mean_inverse_count;
}

}  // namespace

void import_start(const Start& start, const Problem& problem, Model& model) {
  const Index rank = std::min(start.factors[0].cols(), most_components(model));
  std::array<RowMatrix<double>, 2> seen;
  std::array<Vector<double>, 2> lengths;
  for (int side : {0, 1}) {
    seen[side] = start.factors[side](problem.sides[side].original, Eigen::seqN(0, rank));
    lengths[side] = (seen[side].cwiseAbs2().colwise().mean().array() / problem.scale).sqrt();
  }
  // A start that is far larger than the data says nothing about them, and could overflow.
  const double level = (start.offset - problem.centre) / problem.scale;
  if (!(std::abs(level) + lengths[0].dot(lengths[1]) < 1e4)) return;
  model.level = level;
  model.noise = std::clamp(start.noise_variance / problem.scale / problem.scale, 1e-6, 1.0);
  for (int side : {0, 1}) {
    model.sides[side].set_rank(rank);
    for (Index k = 0; k < rank; ++k) {
      if (lengths[0][k] * lengths[1][k] == 0) continue;
      const double balance = std::sqrt(lengths[1 - side][k] / lengths[side][k] / problem.scale);
      model.sides[side].factors().col(k) = (balance * seen[side].col(k)).cast<float>();
    }
  }
}

Estimate export_estimate(const Problem& problem, const Model& model) {
  const double unit = problem.scale * problem.scale;
  Estimate estimate;
  for (int side : {0, 1}) {
    const Side& own = model.sides[side];
    const Layout& layout = problem.sides[side];
    const RowMatrix<double> factors = std::sqrt(problem.scale) * with_offsets(model, side);
    const Eigen::RowVectorXd typical = factors.colwise().mean();
    estimate.factors[side] = typical.replicate(layout.full_size, 1);
    estimate.doubts[side].setConstant(layout.full_size, unit * prior_doubt(model, side));
    estimate.noise_scales[side].setOnes(layout.full_size);
    for (Index row = 0; row < own.size; ++row) {
      estimate.factors[side].row(layout.original[row]) = factors.row(row);
      estimate.doubts[side][layout.original[row]] = unit * own.state(row, kDoubt);
      estimate.noise_scales[side][layout.original[row]] = own.state(row, kNoiseScale);
    }
  }
  for (int side : {0, 1}) {
    const Vector<double>& partners = estimate.doubts[1 - side];
    estimate.mean_doubts[side] = share_in_mean(model, side) * estimate.doubts[side].array() +
                                 partners.mean() / static_cast<double>(partners.size());
    const RowMatrix<float>& features = model.sides[side].features;
    if (features.size() == 0) continue;
    estimate.features[side].setZero(problem.sides[side].full_size, features.cols());
    estimate.features[side](problem.sides[side].original, Eigen::placeholders::all) = features;
  }
  const Side& rows = model.sides[0];
  estimate.spreads.setZero(estimate.factors[0].cols());
  for (Index k = rows.has_offsets ? 0 : 1; k <= model.rank(); ++k) {
    estimate.spreads[k > 0 ? k - 1 : model.rank()] = problem.scale * rows.coordinates[k].variance;
  }
  estimate.offset = problem.centre + problem.scale * model.level;
  estimate.noise_variance = unit * observation_noise(problem, model);
  estimate.cells = problem.cells;
  estimate.error = unit * model.error();
  estimate.repeat_variance = problem.repeats > 0
                                 ? unit * problem.repeat_variance / problem.mean_inverse_count
                                 : problem.repeat_variance;
  estimate.degrees_of_freedom = (1 - model.kept) * static_cast<double>(problem.cells);
  return estimate;
}

}  // namespace malocate::bayes
