// The state that both estimators work on:
//   value(i, j) = level + offset_i + offset_j + u_i · v_j + noise.
// The offset is coordinate 0 of a row, and has a Gaussian prior of its own like each component.
#pragma once

#include <array>

#include "bayes/layout.hpp"
#include "core/random.hpp"

namespace malocate::bayes {

// The columns of Side::state. One gather fetches all that a cell needs to know of its partner.
inline constexpr Index kDoubt = 0;       // the variance that this row adds to a prediction
inline constexpr Index kNoiseScale = 1;  // this row's factor in the noise variance
inline constexpr Index kOffset = 2;
inline constexpr Index kFactors = 3;

// What is known of one coordinate, over all the rows of a side.
struct Coordinate {
  double prior_mean = 0, prior_variance = 1;
  // The posterior variance, averaged over cells, and that for each unit of a row's doubt.
  double variance = 1, variance_per_doubt = 0;
  // The share of the prior variance that the data remove, averaged over cells.
  double resolved = 0;
  double spread = 0;
};

struct Side {
  Index size = 0;
  RowMatrix<float> state;  // padded with zeros to whole squares of lanes
  std::vector<Coordinate> coordinates;

  Index rank() const { return std::ssize(coordinates) - 1; }
  auto factors() { return state.block(0, kFactors, size, rank()); }
  auto factors() const { return state.block(0, kFactors, size, rank()); }
  auto column(Index at) { return state.col(at).head(size); }
  auto column(Index at) const { return state.col(at).head(size); }

  // Keeps the leading components; new ones are zero.
  void set_rank(Index rank) {
    const Index kept = kFactors + std::min(rank, this->rank());
    RowMatrix<float> resized =
        RowMatrix<float>::Zero(round_up(size, kLanes), round_up(kFactors + rank, kLanes));
    if (state.size() > 0) resized.leftCols(kept) = state.leftCols(kept);
    state = std::move(resized);
    coordinates.resize(rank + 1);
  }
};

struct Model {
  std::array<Side, 2> sides;
  double level = 0;
  double noise = 1;  // variance of what the components leave unexplained

  Index rank() const { return sides[0].rank(); }

  // About the cosine between component k (from 0) and the one that it estimates.
  double quality(Index k) const {
    return std::sqrt(sides[0].coordinates[k + 1].resolved * sides[1].coordinates[k + 1].resolved);
  }
};

}  // namespace malocate::bayes
