#pragma once

#include "core/context.hpp"
#include "core/types.hpp"

namespace malocate {

// Flips pairs of columns so that the first entry of largest magnitude in `left` is positive.
template <class Scalar>
void fix_signs(Context& context, RowMatrix<Scalar>& left, RowMatrix<Scalar>& right) {
  const Index cols = left.cols(), grain = ceil_div(1 << 18, cols);
  const auto keep_larger = [cols](const Scalar* row, Scalar* best) {
    for (Index j = 0; j < cols; ++j) {
      best[j] = std::abs(row[j]) > std::abs(best[j]) ? row[j] : best[j];
    }
  };
  RowMatrix<Scalar> extremes(ceil_div(left.rows(), grain), cols);
  context.for_chunks(left.rows(), grain, [&](Index begin, Index end, int) {
    Vector<Scalar> best = Vector<Scalar>::Zero(cols);
    for (Index row = begin; row < end; ++row) keep_larger(&left(row, 0), best.data());
    extremes.row(begin / grain) = best;
  });
  for (Index row = 1; row < extremes.rows(); ++row) keep_larger(&extremes(row, 0), extremes.data());

  const Eigen::Array<Scalar, 1, Eigen::Dynamic> signs = extremes.row(0).array().sign();
  for (RowMatrix<Scalar>* vectors : {&left, &right}) {
    context.for_chunks(vectors->rows(), grain, [&](Index begin, Index end, int) {
      vectors->middleRows(begin, end - begin).array().rowwise() *= signs;
    });
  }
}

}  // namespace malocate
