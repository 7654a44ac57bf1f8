// Changes of basis. They leave every prediction as it is, but decide how well the independent
// priors fit and how fast coordinate updates converge.
#pragma once

#include "bayes/model.hpp"

namespace malocate::bayes {

// Moves the mean of the other side's factors into this side's offsets.
void extract_offsets(Model& model, int side);

// Moves offsets into the factors if these can express them, and out of the factors otherwise.
void settle_offsets(Context& context, Model& model);

void regauge(Context& context, Model& model);
void choose_prior_mean(Model& model, int side, Index k, double mean, double spread);
// Makes both sides' components orthogonal, strongest first.
void orthogonalise(Context& context, Model& model);

}  // namespace malocate::bayes
