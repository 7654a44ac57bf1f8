#include "bayes/regress_rows.hpp"

#include <stdexcept>

#include "bayes/cholesky.hpp"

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
  factorise(metric, kRounding);
  RowPosteriors result{RowMatrix<double>(data.n_rows, rank), Vector<double>::Zero(data.n_rows)};

  const auto solve = [&](Index row, Matrix<double>& precision, Vector<double>& x) {
    precision.setIdentity(rank, rank);
    x.setZero(rank);
    for (Index at = cells.starts[row]; at < cells.starts[row + 1]; ++at) {
      const auto loading = design.row(cells.cols[at]).transpose();
      x += cells.counts[at] * cells.means[at] * loading;
      for (Index k = 0; k < rank; ++k) {
        precision.col(k).tail(rank - k) += cells.counts[at] * loading[k] * loading.tail(rank - k);
      }
    }
    factorise(precision, kRounding);
    forward_substitute(precision, x);
    back_substitute(precision, x);
    result.means.row(row) = x;
    for (Index k = 0; k < rank; ++k) {
      x = metric.col(k);
      forward_substitute(precision, x.tail(rank - k));
      result.doubts[row] += x.squaredNorm();
    }
  };
  for (Index first = 0; first < data.n_rows; first += kRowsPerCheckpoint) {
    context.checkpoint();
    const Index count = std::min(kRowsPerCheckpoint, data.n_rows - first);
    context.for_chunks(count, kRowsPerTask, [&](Index begin, Index end, int) {
      Matrix<double> precision;
      Vector<double> x;
      for (Index row = first + begin; row < first + end; ++row) solve(row, precision, x);
    });
  }
  return result;
}

}  // namespace malocate::bayes
