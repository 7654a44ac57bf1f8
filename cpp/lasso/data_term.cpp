#include "lasso/data_term.hpp"

#include <cmath>

namespace malocate::lasso {
namespace {

template <class Values>
auto as_doubles(const Values& values, Index begin, Index length) {
  using Slice = Eigen::Array<typename Values::value_type, Eigen::Dynamic, 1>;
  return Eigen::Map<const Slice>(values.data() + begin, length).template cast<double>();
}

}  // namespace

DataTerm::DataTerm(Context& context, ObservedCells cells, Loss loss)
    : loss_(loss),
      pattern_(context, cells.n_cols, std::move(cells.starts), std::move(cells.cols)),
      means_(std::move(cells.means)),
      counts_(std::move(cells.counts)),
      scatter_(cells.scatter),
      multipliers_(pattern_.size()) {
  const auto sums = sum_chunks<2>(context, pattern_.size(), kGrain, [&](Index begin, Index length) {
    multipliers_.segment(begin, length).setZero();
    const auto counts = as_doubles(counts_, begin, length);
    return Eigen::Array2d(counts.sum(),
                          (counts * as_doubles(means_, begin, length).square()).sum());
  });
  total_count_ = sums[0];
  mean_squares_ = sums[1];
}

void DataTerm::evaluate(Context& context, const RowMatrix<double>& stacked) {
  pattern_.sample(context, stacked, fitted_);
  const auto sums = sum_chunks<3>(context, pattern_.size(), kGrain, [&](Index begin, Index length) {
    const auto means = as_doubles(means_, begin, length);
    const auto residuals = means - as_doubles(fitted_, begin, length);
    const auto weighted = as_doubles(counts_, begin, length) * residuals;
    return Eigen::Array3d((weighted * residuals).sum(), (weighted * means).sum(),
                          (weighted * as_doubles(multipliers_, begin, length)).sum());
  });
  residual_squares_ = sums[0];
  mean_dot_residuals_ = sums[1];
  multiplier_dot_residuals_ = sums[2];
}

double DataTerm::value(double shrink) const {
  // mean − shrink·M = shrink·residual + rest·mean
  const double rest = 1 - shrink;
  const double squares = shrink * (shrink * residual_squares_ + 2 * rest * mean_dot_residuals_) +
                         rest * rest * mean_squares_;
  return loss_of(std::max(squares, 0.0));
}

double DataTerm::loss_of(double residual_squares) const {
  const double total = residual_squares + scatter_;
  return loss_ == Loss::kNorm ? std::sqrt(total) : total / 2;
}

double DataTerm::scale(double squares) const {
  return loss_ == Loss::kNorm ? std::sqrt(std::max(squares, smoothing_ * smoothing_))
                              : 1 + smoothing_;
}

template <class Scalar>
double DataTerm::smooth(Context& context, double smoothing, Vector<Scalar>& pull) {
  smoothing_ = smoothing;
  pull.resize(pattern_.size());
  const auto sums = sum_chunks<1>(context, pattern_.size(), kGrain, [&](Index begin, Index length) {
    const auto counts = as_doubles(counts_, begin, length);
    const auto z = as_doubles(means_, begin, length) - as_doubles(fitted_, begin, length) +
                   smoothing_ * as_doubles(multipliers_, begin, length);
    pull.segment(begin, length) = (counts * z).template cast<Scalar>();
    return (counts * z.square()).sum();
  });
  return sums[0] + std::pow(std::sqrt(scatter_) + smoothing_ * scatter_multiplier_, 2);
}

template <class Scalar>
double DataTerm::update_multiplier(Context& context, const Vector<Scalar>& pull) {
  const auto sums = sum_chunks<3>(context, pattern_.size(), kGrain, [&](Index begin, Index length) {
    const auto weighted = as_doubles(pull, begin, length);
    const auto counts = as_doubles(counts_, begin, length);
    auto u = multipliers_.segment(begin, length).array();
    const double residual_squares = (counts * (weighted / counts - smoothing_ * u).square()).sum();
    u = weighted / counts;
    return Eigen::Array3d((weighted * u).sum(),
                          (weighted * as_doubles(means_, begin, length)).sum(), residual_squares);
  });
  residuals_settled_ = std::abs(sums[2] - update_squares_) < 0.2 * sums[2];
  update_squares_ = sums[2];
  const double scatter_z = std::sqrt(scatter_) + smoothing_ * scatter_multiplier_;
  const double divisor = scale(sums[0] + scatter_z * scatter_z);
  context.for_chunks(pattern_.size(), kGrain, [&](Index begin, Index end, int) {
    multipliers_.segment(begin, end - begin) *= 1 / divisor;
  });
  scatter_multiplier_ = scatter_z / divisor;
  multiplier_squares_ = sums[0] / (divisor * divisor);
  multiplier_dot_means_ = sums[1] / divisor;
  return divisor;
}

double DataTerm::dual_value(double shrink) const {
  // The scatter's multiplier is bound by nothing but f*, so it takes its best value.
  const double squares = shrink * shrink * multiplier_squares_;
  return shrink * multiplier_dot_means_ + (loss_ == Loss::kNorm
                                               ? std::sqrt(scatter_ * std::max(1 - squares, 0.0))
                                               : (scatter_ - squares) / 2);
}

double DataTerm::mismatch() const {
  const double exact = value() + alignment() - dual_value();
  if (loss_ != Loss::kNorm || scatter_ > 0 || residuals_settled_) return exact;
  // A tiny penalty leaves u far inside its ball. Residuals on their way to zero then count only
  // as much as u does.
  return exact - (1 - std::sqrt(multiplier_squares_)) * value();
}

template double DataTerm::smooth(Context&, double, Vector<float>&);
template double DataTerm::smooth(Context&, double, Vector<double>&);
template double DataTerm::update_multiplier(Context&, const Vector<float>&);
template double DataTerm::update_multiplier(Context&, const Vector<double>&);

}  // namespace malocate::lasso
