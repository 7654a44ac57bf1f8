// The inner loop: one pass of coordinate updates over all the rows of one side.
#pragma once

#include "bayes/model.hpp"

namespace malocate::bayes {

struct SweepSettings {
  // 1 moves each coordinate to its conditional mean; up to 2 overshoots, which converges faster.
  float relaxation = 1;
  // The share of the parameters that are not mere changes of basis.
  float free_share = 1;
  // Scales the shrinkage owed to the partners' uncertainty.
  float reaction = 1;
  float mix = 0;
};

// Sums over the rows, for one coordinate.
template <class Number>
struct CoordinateSums {
  Number value{}, square{}, resolved{}, cell_variance{}, cell_resolved{};
};

// Sums over the cells. `kept` is 1 − leverage: the share of a cell's error left in its residual.
template <class Number>
struct CellSums {
  Number weight{}, residual{}, square{}, kept{}, doubt{}, left_out_square{};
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
