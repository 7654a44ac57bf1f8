// Gaussian-process prediction of cells from the observed cells nearest to each. Near cells screen
// off far ones, so this is within a percent of the exact process, in linear time.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/context.hpp"

namespace malocate::field {

// Cells in compressed rows, each row sorted by column, with one or two values for each.
struct Known {
  std::span<const std::int64_t> starts, cols;
  Eigen::Map<const RowMatrix<float>> values;
  // Of the rows and of the columns, ascending.
  std::array<std::span<const double>, 2> positions;
  // Each cell's nugget is divided by its weight.
  std::span<const float> weights;
};

// Two cells at the distance d have the covariance (1 + smoothness·d)·exp(−d).
struct Kernel {
  // The differences in position that make a distance of 1. Rows with a reach of 0 are unrelated.
  std::array<double, 2> reach;
  float smoothness;
  // The variance of an observation about the field, whose own variance is 1.
  float nugget;
  // Above 1, the field may run this many times further in one direction than across it, as it does
  // along an edge. Each cell's neighbours show which direction, if any.
  float elongation = 1;
  // A further variance that each cell has to itself. Unlike the nugget, it is part of the field.
  float spike = 0;
};

struct Kriged {
  RowMatrix<double> means;
  // The field's variance that the neighbours leave.
  Vector<double> doubts;
  // The mean square of the neighbours' first values, whitened: the field's local variance.
  Vector<double> energies;
};

Kriged krige(Context& context, const Known& known, const Kernel& kernel,
             std::span<const std::int64_t> rows, std::span<const std::int64_t> cols);

}  // namespace malocate::field
