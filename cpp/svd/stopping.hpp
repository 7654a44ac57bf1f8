// Deciding which Ritz values of the normal matrix are accurate enough. Everything here is in its
// units: squared singular values.
#pragma once

#include <optional>

#include "svd/randomized_svd.hpp"

namespace malocate {

// What one stage looks for, among the directions that earlier stages have left.
struct Goal {
  Index count;
  double tol;
  double rounding;     // relative to the largest singular value
  double largest = 0;  // the largest eigenvalue, once an earlier stage has found it
  std::optional<PowerMethod> match;
};

struct RitzValues {
  Vector<double> values;  // descending
  // For the leading ones: ‖AᵀA·v − θ·v‖ had the products been exact, and what their rounding adds.
  Vector<double> residuals, noise;
  Index block;      // the most copies of a repeated value that the iteration can have seen
  Index dimension;  // of the space that it searches
  // Further rounding, known to point in a random direction, and the sum of all eigenvalues.
  Vector<double> scatter = {};
  double trace = 0;
};

enum class Outcome {
  kUnfinished,
  kDone,
  kDrowned,  // the values after those accepted are lost in this stage's rounding
  kCrowded,  // the last of those accepted may have more copies than the block has columns
  kOutOfRange,
};

struct Verdict {
  Outcome outcome;
  Index accepted;
  // Further vectors to keep, because rounding may have mixed them with the last ones.
  Index guards = 0;
  // Whether these vectors span nearly all of the matrix, so that a power step makes them exact.
  bool exhaustive = false;
};

// How many Ritz values judge() needs residuals for.
Index values_to_judge(const Goal& goal);

// The error that goal.tol allows an eigenvalue.
double allowed_error(const Goal& goal, double value, double largest);

// Adds the effect of quantized products. Their vectors' errors are relative to `image_norms`.
void add_graininess(const Graininess& grain, const Vector<double>& image_norms, RitzValues& ritz);

Verdict judge(const Goal& goal, const RitzValues& ritz);

}  // namespace malocate
