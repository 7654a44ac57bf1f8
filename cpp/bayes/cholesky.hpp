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
    const auto term = [&](Index j) { return gram(k, j) * gram.col(j).tail(size - k); };
    Index done = 0;
    // Four terms at a time share one pass over the column.
    for (; done + 4 <= k; done += 4) {
      column -= (term(done) + term(done + 1)) + (term(done + 2) + term(done + 3));
    }
    for (; done < k; ++done) column -= term(done);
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
