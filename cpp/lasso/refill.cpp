#include "lasso/refill.hpp"

#include <cmath>

#include "lasso/pattern.hpp"
#include "svd/randomized_svd.hpp"

namespace malocate::lasso {
namespace {

// Cells below which a second thread costs more than it gives.
constexpr Index kParallelCells = 1 << 17;

// Sets the estimate to the `count` leading components of the table, shrunk, or to those of them
// that outlive the shrinkage. Returns whether any beyond them might.
template <class Scalar>
bool estimate_low_rank(Context& context, View<const Scalar> table, Index count,
                       const RefillSettings& settings, Refilled<Scalar>& estimate) {
  const auto survivors = [&](const auto& values) {
    return (values.head(count).array() > settings.shrinkage).count();
  };
  if (table.cols > 3 * count + 32) {
    const RowMatrix<double> start = estimate.right.template cast<double>();
    const Svd<Scalar> svd = randomized_svd(context, *dense_operator(table),
                                           {.count = count,
                                            .tol = std::min(settings.tol, 1e-3),
                                            .seed = settings.seed + estimate.iterations,
                                            .start = start});
    const Index rank = survivors(svd.values);
    const Vector<Scalar> shrunk = svd.values.head(rank).array() - Scalar(settings.shrinkage);
    estimate.left = svd.left.leftCols(rank) * shrunk.asDiagonal();
    estimate.right = svd.right.leftCols(rank);
    return rank == count;
  }
  // With so many components wanted, it is quicker to take them all from the Gram matrix.
  if (settings.shrinkage > 0) count = std::min(settings.max_rank, table.cols);
  const Matrix<double> squares = gram<Scalar>(context, table).template cast<double>();
  const auto eigen = symmetric_eigen(context, squares, count);
  const Vector<double> values = eigen.values.cwiseMax(0).cwiseSqrt();
  const Index rank = survivors(values);
  const Vector<Scalar> kept = (1 - settings.shrinkage / values.head(rank).array()).cast<Scalar>();
  estimate.right = eigen.vectors.leftCols(rank).template cast<Scalar>();
  const RowMatrix<Scalar> filter = estimate.right * kept.asDiagonal();
  estimate.left.resize(table.rows, rank);
  multiply<Scalar>(context, table, filter, estimate.left);
  return rank == count;
}

// Squared norms and inner products over the missing cells.
enum Sum { kFilled, kStep, kStepDotPrevious };

// Sets `steps` to what would take each missing cell to its clipped estimate, and 0 elsewhere.
template <class Scalar>
Eigen::Array3d measure_steps(Context& context, View<const Scalar> table, const bool* missing,
                             const Refilled<Scalar>& estimate, const RefillSettings& settings,
                             RowMatrix<Scalar>& steps) {
  using Cells = Eigen::Array<Scalar, Eigen::Dynamic, 1>;
  const Index height = std::max<Index>(4 * kGrain / table.cols, 48);
  const RowMatrix<Scalar> across = estimate.right.transpose();
  const auto low = static_cast<Scalar>(settings.low), high = static_cast<Scalar>(settings.high);
  return sum_chunks<3>(context, table.rows, height, [&](Index first, Index n_rows) {
    RowMatrix<Scalar> tile(n_rows, table.cols);
    multiply<Scalar>(context, estimate.left.middleRows(first, n_rows), across, tile);
    const Index begin = first * table.cols, size = tile.size();
    const auto* is_missing = reinterpret_cast<const std::uint8_t*>(missing + begin);
    Cells weights(size);
    std::copy_n(is_missing, size, weights.data());
    const auto filled = Cells::Map(table.data + begin, size);
    auto step = Cells::Map(tile.data(), size), previous = Cells::Map(steps.data() + begin, size);
    step = weights * (step.max(low).min(high) - filled);
    const Eigen::Array3d sums((weights * filled.square()).sum(), step.square().sum(),
                              (step * previous).sum());
    previous = step;
    return sums;
  });
}

}  // namespace

template <class Scalar>
Refilled<Scalar> refill(Context& caller, View<Scalar> table, const bool* missing,
                        const RefillSettings& settings) {
  Refilled<Scalar> estimate;
  Context context(table.rows * table.cols < kParallelCells ? 1 : caller.threads(), [&](double) {
    caller.checkpoint(static_cast<double>(estimate.iterations) / settings.max_iter);
  });
  const Index max_rank = std::min(settings.max_rank, table.cols);
  const bool soft = settings.shrinkage > 0;
  Index count = std::min(settings.first_rank, max_rank);

  estimate.right.resize(table.cols, 0);
  RowMatrix<Scalar> steps = RowMatrix<Scalar>::Zero(table.rows, table.cols);
  auto cells = Vector<Scalar>::Map(table.data, steps.size());
  double length = 1, previous_squares = 0;
  while (!estimate.converged && estimate.iterations < settings.max_iter) {
    context.checkpoint();
    ++estimate.iterations;
    const bool cut = estimate_low_rank<Scalar>(context, table, count, settings, estimate);
    const Index rank = estimate.right.cols();
    const bool growing = cut && rank < max_rank;
    count = std::min(!soft ? 2 * count : growing ? 3 * rank / 2 + 1 : rank + 4, max_rank);

    const auto sums = measure_steps<Scalar>(context, table, missing, estimate, settings, steps);
    estimate.converged = !growing && sums[kStep] <= settings.tol * settings.tol * sums[kFilled];
    // With shrinkage the step is the gradient of a convex function of the filled values, so it
    // may take Barzilai and Borwein's length. Truncation alone overfits if it is hurried.
    const double along = previous_squares - sums[kStepDotPrevious];
    const double change = along + sums[kStep] - sums[kStepDotPrevious];
    const bool last = estimate.converged || estimate.iterations == settings.max_iter;
    length = soft && !last && along > 0 ? std::clamp(length * along / change, 1.0, 30.0) : 1;
    previous_squares = sums[kStep];
    context.for_chunks(cells.size(), 4 * kGrain, [&](Index begin, Index end, int) {
      cells.segment(begin, end - begin) +=
          Scalar(length) * Vector<Scalar>::Map(steps.data() + begin, end - begin);
    });
  }
  return estimate;
}

template Refilled<float> refill(Context&, View<float>, const bool*, const RefillSettings&);
template Refilled<double> refill(Context&, View<double>, const bool*, const RefillSettings&);

}  // namespace malocate::lasso
