// What the values show before any fit: their range, their kind, and how their lines differ in
// scale.
#pragma once

#include <array>

#include "core/observations.hpp"

namespace malocate::bayes {

struct Survey {
  double low = 0, high = 0, mean = 0, deviation = 0;
  bool are_whole = true;
  // The distinct values in ascending order, if they are few, and how often the highest occurs.
  std::vector<double> levels;
  Index highest_count = 0;
  // For rows and for columns, how many times more the values vary in one line than in another.
  std::array<double, 2> scale_ratios{1, 1};
};

Survey survey(const Observations& data, Index most_levels);

}  // namespace malocate::bayes
