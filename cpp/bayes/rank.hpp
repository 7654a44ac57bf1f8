// Finding the rank. A few spare components always probe the residuals: sweeps act on them as
// power iterations, and the reaction lets them grow only on what stands out from noise.
#pragma once

#include "bayes/model.hpp"
#include "core/random.hpp"

namespace malocate::bayes {

// The prior variance at which a component just becomes detectable from this many cells.
double threshold_variance(const Model& model, Index cells);

Index most_components(const Model& model);

// Keeps spare components behind those found, and restarts any that have faded away.
void renew_probes(Model& model, Index cells, Random& random);

// Drops the probes, and offsets that are not significant beside clear components. Returns whether
// the spectrum has a clear end, with every remaining component well resolved.
bool prune(Model& model);

}  // namespace malocate::bayes
