// A model in the units and numbering of the data, on its way into a fit or out of one.
#pragma once

#include "bayes/layout.hpp"
#include "bayes/links.hpp"
#include "bayes/model.hpp"

namespace malocate::bayes {

// The matrix offset + factors[0]·factors[1]ᵀ.
struct Start {
  std::array<RowMatrix<double>, 2> factors;
  double offset = 0, noise_variance = 0;
};

struct Estimate {
  std::array<RowMatrix<double>, 2> factors;
  double offset = 0;
  // The variance that each row adds to a prediction, and its factor in the noise variance.
  std::array<Vector<double>, 2> doubts, noise_scales;
  // The variance of each row's mean prediction.
  std::array<Vector<double>, 2> mean_doubts;
  // For each column of factors[0], the variance of a typical row's entry.
  Vector<double> spreads;
  // Of the pattern of observed cells, if it is informative.
  std::array<RowMatrix<float>, 2> features;
  Links links;
  double noise_variance = 0, degrees_of_freedom = 0;
  // The expected squared error on the mean of a cell like those seen.
  double error = 0;
  Index cells = 0;
  // The variance between repeats of a cell; infinite without any.
  double repeat_variance = 0;
  bool converged = true;
  // Whether the data look exactly like the model: a clear rank, and even, normal noise.
  bool textbook = true;
};

// Sets the level, noise and components.
void import_start(const Start& start, const Problem& problem, Model& model);

// Offsets become components, and empty rows take the mean of the others.
Estimate export_estimate(const Problem& problem, const Model& model);

}  // namespace malocate::bayes
