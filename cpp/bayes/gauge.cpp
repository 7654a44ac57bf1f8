#include "bayes/gauge.hpp"

#include "bayes/cholesky.hpp"
#include "linalg/dense.hpp"

namespace malocate::bayes {
namespace {

Matrix<double> second_moments(Context& context, const Side& side, Index first, Index count) {
  const View<const float> columns(side.state.block(0, first, side.size, count));
  Matrix<float> gram(count, count);
  multiply<float>(context, columns.transposed(), columns, gram);
  return gram.cast<double>() / static_cast<double>(side.size);
}

// The means of the offset and of each component.
Vector<double> coordinate_means(const Side& side) {
  Vector<double> total = Vector<double>::Zero(side.rank() + 1);
  for (Index row = 0; row < side.size; ++row) {
    total += side.state.row(row).segment(kOffset, total.size()).cast<double>();
  }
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

// Regresses the offsets on the factors, and absorbs them if what is left is within their error.
bool absorb_offsets(Context& context, Model& model, int side) {
  const Side& own = model.sides[side];
  const Index rank = own.rank();
  const Vector<double> means = coordinate_means(own);
  const Matrix<double> moments = second_moments(context, own, kOffset, rank + 1);
  // With the offset last, the last row of the Cholesky factor holds the regression.
  Matrix<double> covariance(rank + 1, rank + 1);
  for (Index a = 0; a <= rank; ++a) {
    for (Index b = 0; b <= rank; ++b) {
      covariance(rank - a, rank - b) = moments(a, b) - means[a] * means[b];
    }
    if (a > 0)
      covariance(rank - a, rank - a) += own.coordinates[a].variance * (1 - model.quality(a - 1));
  }
  Matrix<double> lower = covariance;
  factorise(lower, 1e-5);
  Vector<double> slopes = lower.row(rank).head(rank);
  back_substitute(lower, slopes);
  slopes.reverseInPlace();
  double error =
      own.coordinates[0].variance / own.coordinates[0].resolved + 1e-4 * covariance(rank, rank);
  for (Index k = 0; k < rank; ++k) error += slopes[k] * slopes[k] * own.coordinates[k + 1].variance;
  if (lower(rank, rank) * lower(rank, rank) > 3 * error) return false;
  trade_offsets(model, side, slopes);
  return true;
}

}  // namespace

std::pair<Vector<double>, Vector<double>> moments(const Side& side) {
  Vector<double> total = Vector<double>::Zero(side.rank() + 1), square = total;
  for (Index row = 0; row < side.size; ++row) {
    const auto values = side.state.row(row).segment(kOffset, total.size()).cast<double>();
    total += values;
    square += values.cwiseAbs2();
  }
  total /= side.size;
  return {total, (square / side.size - total.cwiseAbs2()).cwiseMax(0)};
}

void choose_prior_mean(Model& model, int side, Index k, double mean, double spread) {
  const Side& own = model.sides[side];
  Coordinate& coordinate = model.sides[side].coordinates[k];
  const bool shifted = k > 0 && own.size > 8 &&
                       mean * mean * own.size > 9 * (spread + coordinate.variance) &&
                       model.quality(k - 1) > 0.5;
  coordinate.prior_mean = shifted ? mean : 0;
  coordinate.spread = shifted ? std::max(spread, 1e-3 * mean * mean) : spread + mean * mean;
}

void regauge(Context& context, Model& model) {
  settle_offsets(context, model);
  orthogonalise(context, model);
  for (int side : {0, 1}) {
    const auto [means, spreads] = moments(model.sides[side]);
    for (Index k = 0; k <= model.rank(); ++k) {
      Coordinate& coordinate = model.sides[side].coordinates[k];
      const double unresolved = std::max(coordinate.prior_variance - coordinate.spread,
                                         std::min(coordinate.variance, coordinate.prior_variance));
      choose_prior_mean(model, side, k, means[k], spreads[k]);
      coordinate.prior_variance = coordinate.spread + unresolved;
    }
  }
}

void extract_offsets(Model& model, int side) {
  trade_offsets(model, side, -coordinate_means(model.sides[1 - side]).tail(model.rank()));
}

void settle_offsets(Context& context, Model& model) {
  if (model.rank() == 0) return;
  for (int side : {0, 1}) {
    if (model.sides[side].coordinates[0].resolved < 0.05) continue;
    if (!absorb_offsets(context, model, side)) extract_offsets(model, side);
  }
}

// With UᵀU = L·Lᵀ and Lᵀ·VᵀV·L = Q·S²·Qᵀ, both U·L⁻ᵀ·Q and V·L·Q have orthogonal columns.
void orthogonalise(Context& context, Model& model) {
  const Index rank = model.rank();
  if (rank == 0) return;
  const Matrix<double> left = second_moments(context, model.sides[0], kFactors, rank);
  const Matrix<double> right = second_moments(context, model.sides[1], kFactors, rank);
  Matrix<double> lower = left;
  factorise(lower, 1e-5);
  const auto [squares, rotation] = symmetric_eigen(
      product(context, View<const double>(lower).transposed(), product(context, right, lower)));
  std::array maps{rotation, product(context, lower, rotation)};
  for (Index k = 0; k < rank; ++k) {
    back_substitute(lower, maps[0].col(k));
    // Each position keeps its balance between the sides, which its priors are scaled to.
    const double balance = std::clamp((left(k, k) + 1e-30) / (right(k, k) + 1e-30), 1e-4, 1e4);
    const double length = std::pow(std::max(squares[k], 1e-24) * balance, 0.25);
    maps[0].col(k) *= length;
    maps[1].col(k) /= length;
  }
  for (int side : {0, 1}) {
    Side& own = model.sides[side];
    const Matrix<float> map = maps[side].cast<float>();
    const RowMatrix<float> before = own.factors();
    multiply<float>(context, before, map, own.factors());
  }
}

}  // namespace malocate::bayes
