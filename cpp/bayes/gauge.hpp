// Changes of basis. They leave the predictions as they are, but decide how well the independent
// priors fit and how fast coordinate updates converge.
#pragma once

#include "bayes/model.hpp"
#include "core/context.hpp"

namespace malocate::bayes {

// Moves the mean of the other side's factors into this side's offsets.
void extract_offsets(Model& model, int side);

// Moves offsets into the factors if these can express them, and out of the factors otherwise.
void settle_offsets(Context& context, Model& model);

// Makes the components orthogonal and equally long on both sides, strongest first.
void orthogonalise(Context& context, Model& model);

}  // namespace malocate::bayes
