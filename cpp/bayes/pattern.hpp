// Which cells were observed says something of their values when people choose what to rate.
#pragma once

#include <array>

#include "bayes/layout.hpp"
#include "core/random.hpp"

namespace malocate::bayes {

// For each side, centred orthonormal columns that describe each row's observed cells: the
// logarithm of their number, and the leading singular vectors of the pattern. They are empty if
// the cells are spread about as evenly as chance would spread them.
std::array<RowMatrix<float>, 2> pattern_features(Context& context, const Problem& problem,
                                                 Random& random);

}  // namespace malocate::bayes
