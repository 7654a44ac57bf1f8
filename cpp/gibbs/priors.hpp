// The small hierarchical priors that the sampler is built from.
#pragma once

#include <span>

#include "gibbs/variates.hpp"

namespace malocate::gibbs {

// Float32 resolves nothing finer in standardised data.
inline constexpr double kLeastVariance = 1e-9;

// Adler's over-relaxation: a draw lands beyond its conditional mean, by this share of the way
// there. The posterior is kept, and the errors of successive draws cancel instead of persisting.
inline constexpr float kOvershoot = 0.85f;

// The normal population of one number that each market has.
struct Population {
  float mean = 0, variance = 1;

  float draw_member(float precision, float shift, Variates& variates) const {
    return variates.normal(precision + 1 / variance, shift + mean / variance);
  }
  void learn(const Array& members, Variates& variates);
};

// The inverse-gamma population of one variance that each market has. For a market alone, the
// density that it implies is flat near zero, and falls off beyond the variance of the data.
struct VariancePopulation {
  double shape = 1, scale = 0.01;

  // Given `count` normal deviates whose squares sum to `square`.
  float draw_member(double count, double square, Variates& variates) const;
  void learn(const Array& members, Variates& variates);
};

// Log-normal factors of a variance, one for each line or node, with a geometric mean of 1.
class Scales {
 public:
  explicit Scales(Index size = 0) : logs_(Array::Zero(size)) {}

  const Array& logs() const { return logs_; }

  // Redraws each factor, given `counts` deviates whose squares would sum to `squares` without it.
  // Returns the common factor that was taken out, which the variance itself must take up.
  float draw(const Array& counts, const Array& squares, Variates& variates);

  // Draws together the spreads of several markets, since one with few lines cannot learn its own.
  static void pool(std::span<Scales* const> markets);

 private:
  Array logs_;
  float spread_ = 0.1f, evidence_ = 1;
};

}  // namespace malocate::gibbs
