// Cholesky factors of the small Gram matrices that a fit's rank gives rise to.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/types.hpp"

namespace malocate::bayes {

// Overwrites `gram` with its lower factor. The diagonal is first raised by the share `rounding`,
// and no pivot falls below that, so a matrix that is singular to working precision is no error.
inline void factorise(Matrix<double>& gram, double rounding) {
  const Index size = gram.rows();
  for (Index k = 0; k < size; ++k) {
    auto column = gram.col(k).tail(size - k);
    const double floor = rounding * column[0] + 1e-30;
    for (Index done = 0; done < k; ++done) column -= gram(k, done) * gram.col(done).tail(size - k);
    column[0] = std::max(column[0], 0.0) + floor;
    column /= std::sqrt(column[0]);
    gram.col(k).head(k).setZero();
  }
}

// x ← L⁻¹·x, for the trailing block of L that matches x.
inline void forward_substitute(const Matrix<double>& lower, Eigen::Ref<Vector<double>> x) {
  for (Index k = 0; k < x.size(); ++k) {
    const Index below = x.size() - 1 - k, at = lower.rows() - 1 - below;
    x[k] /= lower(at, at);
    x.tail(below) -= x[k] * lower.col(at).tail(below);
  }
}

// x ← L⁻ᵀ·x, for the leading block of L that matches x.
inline void back_substitute(const Matrix<double>& lower, Eigen::Ref<Vector<double>> x) {
  for (Index k = x.size() - 1; k >= 0; --k) {
    const Index below = x.size() - 1 - k;
    x[k] = (x[k] - lower.col(k).segment(k + 1, below).dot(x.tail(below))) / lower(k, k);
  }
}

}  // namespace malocate::bayes
