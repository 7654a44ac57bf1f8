#include "bayes/gauge.hpp"

#include "bayes/cholesky.hpp"
#include "linalg/dense.hpp"

namespace malocate::bayes {
namespace {

// The relative error of a Gram matrix summed in float32.
constexpr double kRounding = 1e-5;
// Offsets that the data resolve less than this are too noisy to be regressed on.
constexpr double kLeastResolved = 0.05;
// Offsets are dropped on trial if the components explain all but the first share of them, and the
// rest is within its errors or the second share. They restart from the third share of their
// variance.
constexpr double kMostRest = 0.2, kNegligibleRest = 3e-4, kRestart = 1e-3;

Matrix<double> second_moments(Context& context, View<const float> columns) {
  return gram<float>(context, columns).cast<double>() / static_cast<double>(columns.rows);
}

// The means of the offset and of each component.
Vector<double> coordinate_means(const Side& side) {
  Vector<double> total = Vector<double>::Zero(side.rank() + 1);
  for (Index row = 0; row < side.size; ++row) total += side.values().row(row).cast<double>();
  return total / static_cast<double>(side.size);
}

Matrix<double> product(Context& context, View<const double> a, View<const double> b) {
  Matrix<double> out(a.rows, b.cols);
  multiply<double>(context, a, b, out);
  return out;
}

// Adds `shift` to the other side's factors, and compensates in this side's offsets.
void trade_offsets(Model& model, int side, const Vector<double>& shift) {
  Side &own = model.sides[side], &other = model.sides[1 - side];
  const Eigen::RowVectorXf moved = shift.cast<float>();
  other.factors().rowwise() += moved;
  for (Index row = 0; row < own.size; ++row) {
    own.state(row, kOffset) -= own.factors().row(row).dot(moved);
  }
  const double level = own.column(kOffset).cast<double>().mean();
  own.column(kOffset).array() -= static_cast<float>(level);
  model.level += level;
}

struct Regression {
  Vector<double> slopes;
  double total, rest;  // the variance of the offsets, before and after
};

// Of one side's offsets on its factors, with a ridge on the poorly resolved ones.
Regression regress_offsets(Context& context, const Model& model, int side) {
  const Side& own = model.sides[side];
  const Index rank = own.rank();
  const Vector<double> means = coordinate_means(own);
  Matrix<double> covariance = second_moments(context, own.values());
  for (Index k = 0; k <= rank; ++k) {
    covariance.col(k) -= means[k] * means;
    if (k > 0) covariance(k, k) += own.coordinates[k].variance * (1 - model.quality(k - 1));
    covariance(k, k) = std::max(covariance(k, k), kRounding * means[k] * means[k]);
  }
  // With the offset last, the last row of the Cholesky factor holds the regression.
  Matrix<double> lower = covariance.reverse();
  factorise(lower, kRounding);
  Vector<double> slopes = lower.row(rank).head(rank);
  back_substitute(lower, slopes);
  return {slopes.reverse(), covariance(0, 0), lower(rank, rank) * lower(rank, rank)};
}

bool absorb_offsets(Context& context, Model& model, int side) {
  Side& own = model.sides[side];
  Coordinate& offset = own.coordinates[0];
  const auto [slopes, total, rest] = regress_offsets(context, model, side);
  double error = offset.variance / offset.resolved;
  if (rest < kClearly * error) {
    trade_offsets(model, side, slopes);
    return true;
  }
  // Large slopes magnify the factors' own errors, and then only a trial tells: the rest is
  // dropped, and grows back if it was real. Two trials are enough.
  for (Index k = 0; k < own.rank(); ++k)
    error += slopes[k] * slopes[k] * own.coordinates[k + 1].variance;
  if (!(rest < kClearly * error + kNegligibleRest * total && rest < kMostRest * total &&
        own.absorptions < 2))
    return false;
  ++own.absorptions;
  trade_offsets(model, side, slopes);
  own.column(kOffset).setZero();
  offset = {.prior_variance = kRestart * offset.variance, .variance = kRestart * offset.variance};
  return true;
}

void rescale(Coordinate& coordinate, double square) {
  coordinate.prior_variance *= square;
  coordinate.variance *= square;
  coordinate.variance_per_doubt *= square;
  coordinate.spread *= square;
}

}  // namespace

void extract_offsets(Model& model, int side) {
  trade_offsets(model, side, -coordinate_means(model.sides[1 - side]).tail(model.rank()));
}

void settle_offsets(Context& context, Model& model) {
  for (int side : {0, 1}) {
    if (model.rank() == 0 || model.sides[side].coordinates[0].resolved < kLeastResolved) continue;
    if (!absorb_offsets(context, model, side)) extract_offsets(model, side);
  }
}

// With UᵀU = L·Lᵀ and Lᵀ·VᵀV·L = Q·S²·Qᵀ, both U·L⁻ᵀ·Q and V·L·Q have orthogonal columns.
void orthogonalise(Context& context, Model& model) {
  if (model.rank() == 0) return;
  const Matrix<double> left = second_moments(context, model.sides[0].factors());
  const Matrix<double> right = second_moments(context, model.sides[1].factors());
  Matrix<double> lower = left;
  factorise(lower, kRounding);
  const auto [squares, rotation] = symmetric_eigen(
      product(context, View<const double>(lower).transposed(), product(context, right, lower)));
  std::array maps{rotation, product(context, lower, rotation)};
  for (Index k = 0; k < model.rank(); ++k) {
    back_substitute(lower, maps[0].col(k));
    const double length = std::pow(std::max(squares[k], kNoiseFloor * kNoiseFloor), 0.25);
    maps[0].col(k) *= length;
    maps[1].col(k) /= length;
    // The statistics stay with position k, whose component changes little between calls.
    const double imbalance = std::clamp((left(k, k) + 1e-30) / (right(k, k) + 1e-30), 1e-4, 1e4);
    rescale(model.sides[0].coordinates[k + 1], 1 / std::sqrt(imbalance));
    rescale(model.sides[1].coordinates[k + 1], std::sqrt(imbalance));
  }
  for (int side : {0, 1}) {
    const Matrix<float> map = maps[side].cast<float>();
    multiply_in_place<float>(context, model.sides[side].factors(), map);
  }
}

}  // namespace malocate::bayes
