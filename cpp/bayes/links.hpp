// How well the observed cells tie the rows and columns together. Nothing fixes how the components
// of one block turn against those of another, and a weak tie leaves wrong optima.
#pragma once

#include <array>

#include "bayes/layout.hpp"

namespace malocate::bayes {

// Both have an entry for each row and each column of the data, or are empty.
struct Links {
  // If the pattern falls apart: a number for each line's block, or −1 if it has no cell.
  std::array<Vector<std::int64_t>, 2> blocks;
  // If it is far less linked than a random one: each line's place along the weakest direction.
  std::array<Vector<double>, 2> places;
};

Links find_links(Context& context, const Problem& problem);

}  // namespace malocate::bayes
