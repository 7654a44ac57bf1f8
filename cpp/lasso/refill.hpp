// Imputing a dense table by iteration: take its SVD, shrink or truncate it, and refill the missing
// cells from the result. When most cells are observed, this needs only a few dense steps.
#pragma once

#include <cstdint>

#include "linalg/dense.hpp"

namespace malocate::lasso {

struct RefillSettings {
  double shrinkage;            // subtracted from each singular value
  Index first_rank, max_rank;  // the rank grows from one to the other, while components survive
  double low, high;            // filled values are clipped to these
  double tol;                  // on the change in the filled values, relative to their norm
  Index max_iter;
  std::uint64_t seed;
};

// The last low-rank estimate, left·rightᵀ. The columns of `right` are orthonormal.
template <class Scalar>
struct Refilled {
  RowMatrix<Scalar> left, right;
  Index iterations = 0;
  bool converged = false;
};

// Overwrites the missing cells of `table`, which hold starting values. The table is tall, its
// largest value is near 1, and it and `missing` are contiguous by rows.
template <class Scalar>
Refilled<Scalar> refill(Context& context, View<Scalar> table, const bool* missing,
                        const RefillSettings& settings);

}  // namespace malocate::lasso
