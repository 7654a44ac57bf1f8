#pragma once

#include "core/context.hpp"
#include "core/observations.hpp"

namespace malocate::bayes {

struct RowPosteriors {
  RowMatrix<double> means;
  Vector<double> doubts;  // trace(covariance · metric)
};

// The exact posterior of each row z, where z ~ N(0, I) and value(i, j) ~ N(design_j · z, 1 / w).
// Without `weights`, each w is 1.
RowPosteriors regress_rows(Context& context, const Observations& data,
                           const RowMatrix<double>& design, Matrix<double> metric,
                           std::span<const double> weights = {});

}  // namespace malocate::bayes
