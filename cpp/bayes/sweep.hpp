// The inner loop: one pass of coordinate updates over all the rows of one side.
//
// The fixed point of Gaussian belief propagation makes each row a ridge regression on its
// partners, with the extra penalty Σ_j (partner j's covariance) / (cell's predictive variance):
// the reaction. Variational Bayes divides by the noise variance alone, and so prunes too early.
// Covariances are taken as diagonal, which makes a pass linear in the rank.
#pragma once

#include "bayes/layout.hpp"
#include "bayes/model.hpp"

namespace malocate::bayes {

struct SweepSettings {
  // 1 moves each coordinate to its conditional mean; up to 2 overshoots, which converges faster.
  float relaxation = 1;
  // The share of the parameters that are not mere changes of basis.
  float free_share = 1;
  float reaction = 1;
  // The share of the reaction taken from actual squared residuals instead of expected ones, which
  // keeps components from forming around a few badly fitted cells.
  float wariness = 0;
};

// Sums over the rows, for one coordinate. The last two are weighted by the rows' cells.
template <class Number>
struct CoordinateSums {
  Number deviation{}, square{}, resolved{}, cell_variance{}, cell_resolved{};
};

template <class Number>
struct CellSums {
  Number weight{}, kept_weight{}, residual{}, doubt{};  // weighted by precision
  // Moments of the standardised residuals, and their degrees of freedom.
  Number square{}, fourth{}, freedom{};
  // Σ over rows of (square − freedom)² / freedom, which is 2 a row if the noise is even.
  Number dispersion{};
};

struct SweepSums {
  CellSums<double> cells;
  std::vector<CoordinateSums<double>> coordinates;
};

class Sweeper {
 public:
  Sweeper(Context& context, const Problem& problem)
      : context_(context), problem_(problem), scratch_(context.threads()) {}

  SweepSums sweep(Model& model, int side, const SweepSettings& settings);

 private:
  Context& context_;
  const Problem& problem_;
  std::vector<std::vector<Pack>> scratch_;
};

}  // namespace malocate::bayes
