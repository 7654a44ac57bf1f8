#include "lasso/box_term.hpp"

#include <cmath>

#include "linalg/dense.hpp"

namespace malocate::lasso {
namespace {

// Cells this near the limit are held too, since the next round may push them over it.
constexpr double kNear = 0.97;
// The matrix is formed in tiles of about this many cells.
constexpr Index kTileCells = 1 << 17;
constexpr Index kTilesPerCheckpoint = 256;

// The cells held in one tile of rows.
struct Held {
  std::vector<std::int32_t> cols;
  std::vector<double> fitted, multipliers;
  double peak = 0;
};

}  // namespace

void BoxTerm::set_multipliers(Vector<double> multipliers) {
  multipliers_ = std::move(multipliers);
  dual_cost_ = idle() ? 0 : limit_ * multipliers_.lpNorm<1>();
}

double BoxTerm::scan(Context& context, const RowMatrix<double>& stacked, Index n_rows) {
  if (std::isinf(limit_) || (idle() && stacked.cols() == 0)) return 1;
  const Index n_cols = stacked.rows() - n_rows;
  const auto right = stacked.bottomRows(n_cols);
  const double near = kNear * limit_, longest_right = right.rowwise().norm().maxCoeff();
  const Index height = std::max<Index>(kTileCells / n_cols, 16);
  const Grouping& before = pattern_.by_row();

  std::vector<std::int64_t> starts(n_rows + 1);
  std::vector<Held> tiles(ceil_div(n_rows, height));
  std::vector<RowMatrix<double>> scratch(context.threads());
  const auto scan_tile = [&](Index tile, int worker) {
    const Index first = tile * height, count = std::min(height, n_rows - first);
    const auto left = stacked.middleRows(first, count);
    // By Cauchy-Schwarz, short rows of the factors cannot reach the limit.
    if (idle() && left.rowwise().norm().maxCoeff() * longest_right < near) return;
    RowMatrix<double>& values = scratch[worker];
    values.setZero(count, n_cols);
    multiply<double>(context, left, right.transpose(), values);
    Held& held = tiles[tile];
    for (Index row = first; row < first + count; ++row) {
      Index old = idle() ? 0 : before.starts[row];
      const Index old_end = idle() ? 0 : before.starts[row + 1];
      const double peak = values.row(row - first).cwiseAbs().maxCoeff();
      held.peak = std::max(held.peak, peak);
      if (peak < near && old == old_end) continue;
      for (Index col = 0; col < n_cols; ++col) {
        const double value = values(row - first, col);
        const double multiplier =
            old < old_end && before.partners[old] == col ? multipliers_[old++] : 0;
        if (std::abs(value) < near && multiplier == 0) continue;
        held.cols.push_back(static_cast<std::int32_t>(col));
        held.fitted.push_back(value);
        held.multipliers.push_back(multiplier);
        ++starts[row + 1];
      }
    }
  };
  for (Index done = 0; done < std::ssize(tiles); done += kTilesPerCheckpoint) {
    context.checkpoint();
    context.for_each(std::min(kTilesPerCheckpoint, std::ssize(tiles) - done),
                     [&](Index tile, int worker) { scan_tile(done + tile, worker); });
  }

  for (Index row = 0; row < n_rows; ++row) starts[row + 1] += starts[row];
  std::vector<std::int32_t> cols;
  fitted_.resize(starts.back());
  multipliers_.resize(starts.back());
  double peak = 0;
  for (const Held& held : tiles) {
    std::ranges::copy(held.fitted, fitted_.data() + cols.size());
    std::ranges::copy(held.multipliers, multipliers_.data() + cols.size());
    cols.insert(cols.end(), held.cols.begin(), held.cols.end());
    peak = std::max(peak, held.peak);
  }
  pattern_ = Pattern(context, n_cols, std::move(starts), std::move(cols));
  // The margin keeps the matrix feasible in whatever order its user sums the products.
  return std::min(1.0, (1 - 1e-13) * limit_ / peak);
}

}  // namespace malocate::lasso
