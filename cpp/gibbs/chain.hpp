// The state of one market in the sampler.
#pragma once

#include "bayes/layout.hpp"
#include "gibbs/priors.hpp"
#include "gibbs/sampler.hpp"

namespace malocate::gibbs {

// One observation from each line of a batch. Lines that have run out have a weight of zero.
struct Slot {
  std::array<std::int32_t, kLanes> partner;
  Pack low, high, weight;
};

// The columns of Lines::shown.
inline constexpr Index kPrecision = 0, kOffset = 1;

// The rows, or the columns. Arrays over lines are in batch order, and padded to whole batches.
struct Lines : bayes::Batches {
  std::vector<Slot> slots;

  // For each line and coordinate: the draw, its conditional mean, and its prior mean.
  Matrix<float> values, means, trend;
  // What a line shows its partners: 1 / its noise scale, and then its values.
  RowMatrix<float> shown;

  // For each batch, a triangle: the Gram matrix of the partners, and below it a row with their
  // products with the residuals. Neither the market's noise nor the line's scale weighs in it.
  std::vector<Pack> evidence;
  Array counts, squares;

  // For each coordinate, the market's mean, and the variance of the lines' own parts.
  Array centres, variances;
  // A line's factor in its noise variance: its own, times any that it shares with other markets.
  Scales noise_scales;
  Array shared_logs, precisions;
  // A line's factor in the variance of its own parts. Noisy lines tend to be large ones, so it is
  // a power of that in its noise.
  Array widths;
  float width_power = 0.5f;

  Index coordinates() const { return values.cols(); }
  Index batches() const { return values.rows() / kLanes; }
  Pack* evidence_of(Index batch) {
    return &evidence[batch * bayes::in_triangle(coordinates() + 1, 0)];
  }
};

// A share of the observations has a noise variance that is `inflation` times larger.
struct Outliers {
  float share = 0.01f, inflation = 10;
};

struct Chain {
  Chain(const Market& market, Variates& variates);

  // The noise variance, outliers included.
  float mean_noise() const;
  float least_variance_of(Index coordinate) const {
    return std::max<float>(kLeastVariance, coordinate > 0 ? least_variance : 0);
  }

  std::array<Lines, 2> sides;
  float noise, measured_noise, noise_evidence, least_variance;
  Outliers outliers;
  bool has_fixed_noise, is_censored = false;
};

// Copies a batch's values and precisions to `shown`.
void show(Lines& lines, Index batch);

}  // namespace malocate::gibbs
