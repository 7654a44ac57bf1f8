#pragma once

#include <cstdint>
#include <optional>

#include "svd/operator.hpp"

namespace malocate {

// Subspace iteration on count + oversamples random vectors, as scikit-learn runs it.
struct PowerMethod {
  Index steps, oversamples;
};

struct SvdSettings {
  Index count = 1;    // from 1 to the shorter side
  double tol = 1e-3;  // |ŝ − s| ≤ tol·s + rounding·s₁ for each value
  std::uint64_t seed = 0;
  // Guesses at right singular vectors, in any number of columns. A few random ones join them.
  View<const double> start = {};
  // Tightens the tolerance to beat what this method would achieve.
  std::optional<PowerMethod> match = {};
  // Makes the entry of largest magnitude positive in each left vector.
  bool fix_signs = false;
  // Products with a block of vectors that one run of the Lanczos iteration may take.
  Index max_steps = 5000;
};

// M ≈ left·diag(values)·rightᵀ, with orthonormal columns and descending values.
template <class Scalar>
struct Svd {
  RowMatrix<Scalar> left, right;
  Vector<Scalar> values;
  bool converged = true;
  // False if the matrix is zero, is not finite, or has a norm outside about 1e±100 (1e-8 to 1e13
  // for float), where its square cannot be worked with. The values are then zero.
  bool in_range = true;
};

// The leading singular triplets, by block Lanczos on the normal matrix. See docs/svd.md.
template <class Scalar>
Svd<Scalar> randomized_svd(Context& context, Operator<Scalar>& matrix, const SvdSettings& settings);

}  // namespace malocate
