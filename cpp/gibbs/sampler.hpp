// Gibbs sampling of a group of markets, each of which is
//   latent(i, j) = offset_i + offset_j + u_i · v_j + noise,
// in units where the latent values have a variance of about 1. A line is a row or a column, and
// its coordinates are its offset and then its components. Each coordinate is the sum of its
// market's mean, of any terms that tie lines together, and of a part that is the line's own.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/context.hpp"

namespace malocate::gibbs {

struct Market {
  // Each latent value lies between `low` and `high`, which are equal where it was seen exactly.
  // Its noise variance is divided by its weight.
  std::span<const std::int64_t> rows, cols;
  std::span<const float> low, high, weights;
  // The coordinates to start from, for rows and for columns, and the noise variance.
  std::array<RowMatrix<float>, 2> start;
  float noise = 1;
  // How many residuals that noise is worth, where repeats have measured it.
  float noise_evidence = 0;
  // The noise stays as it starts: even, and without outliers.
  bool has_fixed_noise = false;
  // No component is believed to vary less than this, on either side.
  float least_variance = 0;
};

// A value at each node, which every line at that node takes on, times a gain for its market.
// Nodes are independent unless there are `links` or a `basis`.
struct Term {
  int side = 0;
  Index size = 0;
  // For each market, its lines' nodes; or none, if the term does not touch it.
  std::vector<Vector<std::int32_t>> nodes;
  // Each node's correlation with the one before it.
  Vector<float> links;
  // The nodes' covariance is basis·diag(variances)·basisᵀ, with an orthonormal basis.
  RowMatrix<float> basis;
  Vector<float> variances;

  bool is_sharing() const { return links.size() == 0 && basis.size() == 0; }
};

struct Schedule {
  // Sweeps to discard, and sweeps to average.
  Index warm_up = 0, sweeps = 1;
  // How many of those to return whole, evenly spaced.
  Index draws = 0;
};

// The matrix factors[0]·factors[1]ᵀ.
using Factors = std::array<RowMatrix<double>, 2>;

struct Summary {
  Factors mean;
  // For each line, the variance of its cells on average, and the variance of their mean.
  std::array<Vector<double>, 2> doubts, mean_doubts;
  // The noise variance of a cell is the product of its row's and its column's.
  std::array<Vector<double>, 2> noises;
  std::vector<Factors> draws;
};

std::vector<Summary> sample(Context& context, const std::vector<Market>& markets,
                            const std::vector<Term>& terms, const Schedule& schedule,
                            std::uint64_t seed);

}  // namespace malocate::gibbs
