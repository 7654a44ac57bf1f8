#include "core/observations.hpp"

#include <limits>
#include <numeric>
#include <stdexcept>

namespace malocate {
namespace {

// A stable counting sort. `visit(emit)` calls emit(row, col, mean, count) for each entry.
template <class Visit>
ObservedCells group_by_row(Index n_rows, Index n_cols, Index size, const Visit& visit) {
  ObservedCells cells{n_rows,
                      n_cols,
                      std::vector<std::int64_t>(n_rows + 1),
                      std::vector<std::int32_t>(size),
                      std::vector<double>(size),
                      std::vector<float>(size)};
  visit([&](Index row, Index col, double, float) {
    if (row < 0 || row >= n_rows || col < 0 || col >= n_cols) {
      throw std::invalid_argument("data: an index lies outside the shape");
    }
    ++cells.starts[row + 1];
  });
  std::partial_sum(cells.starts.begin(), cells.starts.end(), cells.starts.begin());
  auto next = cells.starts;
  visit([&](Index row, Index col, double mean, float count) {
    const auto at = next[row]++;
    cells.cols[at] = static_cast<std::int32_t>(col);
    cells.means[at] = mean;
    cells.counts[at] = count;
  });
  return cells;
}

void merge_neighbouring_repeats(ObservedCells& cells) {
  Index kept = 0;
  for (Index row = 0, at = 0; row < cells.n_rows; ++row) {
    for (const Index end = cells.starts[row + 1]; at < end; ++kept) {
      const auto col = cells.cols[at];
      double mean = cells.means[at++], count = 1;
      for (; at < end && cells.cols[at] == col; ++at) {  // Welford's update
        const double step = cells.means[at] - mean;
        mean += step / ++count;
        cells.scatter += step * (cells.means[at] - mean);
      }
      cells.cols[kept] = col;
      cells.means[kept] = mean;
      cells.counts[kept] = static_cast<float>(count);
    }
    cells.starts[row + 1] = kept;
  }
  cells.cols.resize(kept);
  cells.means.resize(kept);
  cells.counts.resize(kept);
}

}  // namespace

ObservedCells collapse_repeats(const Observations& data) {
  if (std::max(data.n_rows, data.n_cols) > std::numeric_limits<std::int32_t>::max()) {
    throw std::invalid_argument("data: a side of the shape exceeds 2^31 - 1");
  }
  auto cells = transpose(group_by_row(data.n_cols, data.n_rows, data.size(), [&](auto emit) {
    for (Index i = 0; i < data.size(); ++i) emit(data.cols[i], data.rows[i], data.values[i], 1);
  }));
  merge_neighbouring_repeats(cells);
  return cells;
}

ObservedCells transpose(const ObservedCells& cells) {
  auto flipped = group_by_row(cells.n_cols, cells.n_rows, cells.size(), [&](auto emit) {
    for (Index row = 0; row < cells.n_rows; ++row) {
      for (Index at = cells.starts[row]; at < cells.starts[row + 1]; ++at) {
        emit(cells.cols[at], row, cells.means[at], cells.counts[at]);
      }
    }
  });
  flipped.scatter = cells.scatter;
  return flipped;
}

}  // namespace malocate
