// Empirical Bayes: the priors and the noise, learnt from the sums of each sweep.
#pragma once

#include "bayes/sweep.hpp"

namespace malocate::bayes {

void learn_posterior_variances(Model& model, int side, const SweepSums& sums);

void learn_priors(Context& context, Model& model, int side, const SweepSums& sums);

void learn_noise(Model& model, int side, const SweepSums& sums);

// The variance of the rows' true noise scales, less what chance could explain.
double measure_unevenness(const Side& side, const SweepSums& sums);

// Brings the priors up to date after a change of basis.
void rebase_priors(Context& context, Model& model);

}  // namespace malocate::bayes
