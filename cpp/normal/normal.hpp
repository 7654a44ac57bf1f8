// A table whose rows are draws from one multivariate normal, with NaN in the missing cells.
// Its columns must have a variance of about 1 or less.
#pragma once

#include "core/context.hpp"

namespace malocate::normal {

using Table = Eigen::Ref<const RowMatrix<double>>;

struct Normal {
  Vector<double> mean;
  RowMatrix<double> precision;
};

// Expectation-maximisation. The prior adds made-up rows of pure noise, which acts as a ridge on the
// regression of each column on the others. A column's noise is what the others leave of it, so
// exact relations stay exact; but it is at least its `least_noise`.
Normal fit(Context& context, Table table, const Vector<double>& least_noise);

// The table with each missing cell's expected value, given the rest of its row.
RowMatrix<double> expect(Context& context, Table table, const Normal& normal);

}  // namespace malocate::normal
