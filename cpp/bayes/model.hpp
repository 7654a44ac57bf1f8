// The state of a fit of
//   value(i, j) = level + offset_i + offset_j + u_i · v_j + noise.
// A row's coordinates are its offset and then its components. Each has a normal prior of its own.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "bayes/lanes.hpp"

namespace malocate::bayes {

// The columns of Side::state. One gather fetches all that a cell needs to know of its partner.
inline constexpr Index kDoubt = 0;       // the variance that this row adds to a prediction
inline constexpr Index kNoiseScale = 1;  // this row's factor in the noise variance
inline constexpr Index kOffset = 2;
inline constexpr Index kFactors = 3;

// The least noise variance, at which float32 runs out of digits for standardised data.
inline constexpr double kNoiseFloor = 1e-12;
// A departure is clear at this many standard errors.
inline constexpr double kClearly = 3;

// What is known of one coordinate, over all the rows of a side.
struct Coordinate {
  double prior_mean = 0, prior_variance = 0;
  // The posterior variance, averaged over cells, and the same for each unit of a row's doubt.
  double variance = 0, variance_per_doubt = 0;
  // The share of the prior variance that the data remove, averaged over cells.
  double resolved = 0;
  // The mean square of the estimates about their prior mean, and that of the trend.
  double spread = 0, trend_spread = 0;
};

// The rows, or the columns.
struct Side {
  Index size = 0;
  RowMatrix<float> state;  // padded with zeros to whole squares of lanes
  std::vector<Coordinate> coordinates = std::vector<Coordinate>(1);
  // Features of the rows, and what they add to the prior means, laid out like `state`. Or empty.
  RowMatrix<float> features, trend;
  // The variance of the true noise scales, as far as it is significant.
  double unevenness = 0;
  bool has_offsets = true;
  int absorptions = 0;

  Index rank() const { return std::ssize(coordinates) - 1; }
  auto column(Index at) { return state.col(at).head(size); }
  auto column(Index at) const { return state.col(at).head(size); }
  auto factors() { return state.block(0, kFactors, size, rank()); }
  auto factors() const { return state.block(0, kFactors, size, rank()); }
  auto values() const { return state.block(0, kOffset, size, rank() + 1); }

  // Keeps the leading components; new ones are zero.
  void set_rank(Index rank) {
    const Index kept = kFactors + std::min(rank, this->rank());
    const auto resize = [&](RowMatrix<float>& old) {
      RowMatrix<float> resized =
          RowMatrix<float>::Zero(round_up(size, kLanes), round_up(kFactors + rank, kLanes));
      if (old.size() > 0) resized.leftCols(kept) = old.leftCols(kept);
      old = std::move(resized);
    };
    resize(state);
    if (features.size() > 0) resize(trend);
    coordinates.resize(rank + 1);
  }
};

struct Model {
  std::array<Side, 2> sides;
  double level = 0;
  // The variance of what the components leave unexplained in a typical cell.
  double noise = 1;
  // 1 − leverage, averaged over cells: the share of a cell's error left in its residual.
  double kept = 1;

  Index rank() const { return sides[0].rank(); }
  Index shorter_side() const { return std::min(sides[0].size, sides[1].size); }

  // The expected squared error on a cell that the fit has not seen.
  double error() const { return noise / kept; }

  // About the cosine between component k (from 0) and the one that it estimates.
  double quality(Index k) const {
    return std::sqrt(sides[0].coordinates[k + 1].resolved * sides[1].coordinates[k + 1].resolved);
  }
};

}  // namespace malocate::bayes
