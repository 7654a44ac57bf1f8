#pragma once

#include "linalg/dense.hpp"

namespace malocate {

// The eigenvalues of diag(poles) + z·zᵀ, for strictly descending poles and no zero in z, and the
// vectors of the `leading` largest, one in each column of `vectors`.
struct RankOneUpdate {
  Vector<double> values;
  RowMatrix<double> vectors;
};

RankOneUpdate solve_secular(const Vector<double>& poles, const Vector<double>& z, Index leading);

}  // namespace malocate
