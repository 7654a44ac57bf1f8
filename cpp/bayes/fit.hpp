#pragma once

#include "bayes/model.hpp"

namespace malocate::bayes {

// The matrix offset + left·rightᵀ, in the units and numbering of the data.
struct Factors {
  RowMatrix<double> left, right;
  double offset = 0;
};

struct Fit {
  Factors factors;
  // The variance that each row and each column adds to a prediction.
  std::array<Vector<double>, 2> doubts;
  double noise_variance = 0, degrees_of_freedom = 0;
  bool converged = true;
};

Fit fit(Context& context, const Observations& data, const Factors* start, double start_noise,
        std::uint64_t seed);

}  // namespace malocate::bayes
