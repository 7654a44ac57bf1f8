#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/context.hpp"
#include "core/types.hpp"

namespace malocate {

// A borrowed list of measurements. A cell may appear any number of times.
struct Observations {
  std::span<const std::int64_t> rows, cols;
  std::span<const double> values;
  Index n_rows = 0, n_cols = 0;

  Index size() const { return std::ssize(rows); }
};

// The distinct observed cells in compressed rows, each row sorted by column.
struct ObservedCells {
  Index n_rows = 0, n_cols = 0;
  std::vector<std::int64_t> starts;
  std::vector<std::int32_t> cols;
  std::vector<double> means;
  std::vector<float> counts;
  // The squared deviations of repeats from their cell's mean: the loss that no fit can remove.
  double scatter = 0;

  Index size() const { return std::ssize(cols); }
};

// Collapses repeats to a count and a mean, which is all that a squared loss needs of them.
// Values are divided by `unit`.
ObservedCells collapse_repeats(Context& context, const Observations& data, double unit = 1);

}  // namespace malocate
