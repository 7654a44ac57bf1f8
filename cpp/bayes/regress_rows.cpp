#include "bayes/regress_rows.hpp"

#include <stdexcept>

#include "bayes/cholesky.hpp"
#include "linalg/dense.hpp"

namespace malocate::bayes {
namespace {

constexpr double kRounding = 1e-15;
constexpr Index kRowsPerTask = 32, kRowsPerCheckpoint = 512;

}  // namespace

RowPosteriors regress_rows(Context& context, const Observations& data,
                           const RowMatrix<double>& design, Matrix<double> metric) {
  const Index rank = design.cols();
  if (design.rows() != data.n_cols || metric.rows() != rank || metric.cols() != rank) {
    throw std::invalid_argument("the design does not match the data");
  }
  const ObservedCells cells = collapse_repeats(context, data);
  const bool wants_doubts = !metric.isZero(0);
  factorise(metric, kRounding);
  RowPosteriors result{RowMatrix<double>(data.n_rows, rank), Vector<double>::Zero(data.n_rows)};
  if (rank == 0) return result;

  const auto solve = [&](Index row) {
    const Index first = cells.starts[row], length = cells.starts[row + 1] - first;
    RowMatrix<double> seen = RowMatrix<double>::Zero(std::max<Index>(length, 1), rank);
    Vector<double> x = Vector<double>::Zero(rank);
    for (Index at = 0; at < length; ++at) {
      const double count = cells.counts[first + at];
      seen.row(at) = std::sqrt(count) * design.row(cells.cols[first + at]);
      x += std::sqrt(count) * cells.means[first + at] * seen.row(at);
    }
    Matrix<double> precision = gram<double>(context, seen);
    precision.diagonal().array() += 1;
    factorise(precision, kRounding);
    forward_substitute(precision, x);
    back_substitute(precision, x);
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
