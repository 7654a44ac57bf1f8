// Nuclear-norm completion: minimise loss(M) + penalty·‖M‖_* subject to |M| ≤ max_abs entrywise.
// docs/sqrt-lasso.md derives the algorithm and its dual bound.
#pragma once

#include <cstdint>
#include <limits>

#include "core/context.hpp"
#include "core/observations.hpp"
#include "core/types.hpp"

namespace malocate::lasso {

// A function of the residuals r of all the observations.
enum class Loss {
  kNorm,         // ‖r‖: the square-root lasso
  kHalfSquares,  // ‖r‖²/2: soft-impute
};

struct Settings {
  Loss loss = Loss::kNorm;
  double penalty = 0;
  double max_abs = std::numeric_limits<double>::infinity();
  double tol = 1e-4;  // on the relative duality gap
  Index max_iter = 100'000;
  std::uint64_t seed = 0;
};

// The matrix left·rightᵀ.
struct Factors {
  RowMatrix<double> left, right;
};

struct Solution {
  Factors factors;  // feasible, converged or not
  double objective = 0, gap = 0;
  Index iterations = 0;
  bool converged = true;
};

// `start` may be empty.
Solution solve(Context& context, const Observations& data, const Settings& settings,
               const Factors& start = {});

}  // namespace malocate::lasso
