// Bayesian low-rank completion by message passing, with the rank, noise and priors all learnt.
#pragma once

#include <optional>

#include "bayes/estimate.hpp"

namespace malocate::bayes {

// The defaults suit most data.
struct Assumptions {
  // Scales the evidence that a component needs: below 1 the fit takes in part of the noise.
  double caution = 1;
  // The most variance that the noise scales of rows, or of columns, are believed to have.
  double unevenness = 0.1;
  int max_rounds = 500;
};

Estimate fit(Context& context, const Observations& data, const Assumptions& assumptions,
             const std::optional<Start>& start, std::uint64_t seed);

}  // namespace malocate::bayes
