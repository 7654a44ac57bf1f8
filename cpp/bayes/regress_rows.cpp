#include "bayes/regress_rows.hpp"

#include <stdexcept>

#include "bayes/cholesky.hpp"
#include "core/counting_sort.hpp"
#include "linalg/dense.hpp"

namespace malocate::bayes {
namespace {

constexpr double kRounding = 1e-15;
constexpr Index kRowsPerTask = 32, kRowsPerCheckpoint = 512;

// x ← (I + AᵀA)⁻¹·x. Returns the Cholesky factor of that sum.
Matrix<double> solve_ridge(Context& context, View<const double> a, Vector<double>& x) {
  Matrix<double> lower = gram<double>(context, a);
  lower.diagonal().array() += 1;
  factorise(lower, kRounding);
  forward_substitute(lower, x);
  back_substitute(lower, x);
  return lower;
}

}  // namespace

RowPosteriors regress_rows(Context& context, const Observations& data,
                           const RowMatrix<double>& design, Matrix<double> metric,
                           std::span<const double> weights) {
  const Index rank = design.cols();
  if (design.rows() != data.n_cols || metric.rows() != rank || metric.cols() != rank ||
      (!weights.empty() && std::ssize(weights) != data.size())) {
    throw std::invalid_argument("the design does not match the data");
  }
  for (Index at = 0; at < data.size(); ++at) {
    if (data.rows[at] < 0 || data.rows[at] >= data.n_rows || data.cols[at] < 0 ||
        data.cols[at] >= data.n_cols) {
      throw std::invalid_argument("data: an index lies outside the shape");
    }
  }
  std::vector<Index> by_row(data.size());
  const auto starts = counting_sort(
      context, data.size(), data.n_rows, [&](Index at) { return data.rows[at]; },
      [&](Index begin, Index end, const auto& claim) {
        for (Index at = begin; at < end; ++at) by_row[claim(data.rows[at])] = at;
      });
  const bool wants_doubts = !metric.isZero(0);
  factorise(metric, kRounding);
  RowPosteriors result{RowMatrix<double>(data.n_rows, rank), Vector<double>::Zero(data.n_rows)};
  if (rank == 0) return result;

  const auto solve = [&](Index row) {
    const Index first = starts[row], length = starts[row + 1] - first;
    RowMatrix<double> seen = RowMatrix<double>::Zero(std::max<Index>(length, 1), rank);
    Vector<double> x = Vector<double>::Zero(rank), values = Vector<double>::Zero(seen.rows());
    for (Index at = 0; at < length; ++at) {
      const Index cell = by_row[first + at];
      const double root = weights.empty() ? 1 : std::sqrt(weights[cell]);
      seen.row(at) = root * design.row(data.cols[cell]);
      values[at] = root * data.values[cell];
    }
    // (I + SᵀS)⁻¹·Sᵀ = Sᵀ·(I + S·Sᵀ)⁻¹, and a short row makes the second system the smaller.
    const bool is_short = length < rank && !wants_doubts;
    if (is_short) solve_ridge(context, seen.transpose(), values);
    for (Index at = 0; at < length; ++at) x += values[at] * seen.row(at);
    const Matrix<double> precision = is_short ? Matrix<double>() : solve_ridge(context, seen, x);
    result.means.row(row) = x;
    for (Index k = 0; wants_doubts && k < rank; ++k) {
      x = metric.col(k);
      forward_substitute(precision, x.tail(rank - k));
      result.doubts[row] += x.squaredNorm();
    }
  };
  for (Index first = 0; first < data.n_rows; first += kRowsPerCheckpoint) {
    context.checkpoint();
    const Index count = std::min(kRowsPerCheckpoint, data.n_rows - first);
    context.for_chunks(count, kRowsPerTask, [&](Index begin, Index end, int) {
      for (Index row = first + begin; row < first + end; ++row) solve(row);
    });
  }
  return result;
}

}  // namespace malocate::bayes
