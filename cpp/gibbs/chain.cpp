#include "gibbs/chain.hpp"

#include <stdexcept>

namespace malocate::gibbs {
namespace {

void check(const Market& market) {
  const std::size_t size = market.rows.size();
  if (market.cols.size() != size || market.low.size() != size || market.high.size() != size ||
      market.weights.size() != size || market.start[0].cols() != market.start[1].cols() ||
      market.start[0].size() == 0 || market.start[1].size() == 0) {
    throw std::invalid_argument("a market's arrays do not match");
  }
}

std::vector<std::int32_t> count_cells(std::span<const std::int64_t> lines, Index size) {
  std::vector<std::int32_t> lengths(size);
  for (const auto line : lines) {
    if (line < 0 || line >= size) throw std::invalid_argument("an index lies outside the shape");
    ++lengths[line];
  }
  return lengths;
}

void start_lines(Lines& lines, const RowMatrix<float>& start, float least_variance) {
  const Index size = lines.size(), padded = round_up(size, kLanes), coordinates = start.cols();
  lines.values.setZero(padded, coordinates);
  lines.values.topRows(size) = start(lines.original, Eigen::placeholders::all);
  lines.means = lines.values;
  lines.centres = start.colwise().mean();
  lines.trend = lines.centres.matrix().transpose().replicate(padded, 1);
  lines.variances = (lines.values - lines.trend).topRows(size).colwise().squaredNorm();
  lines.variances = lines.variances / static_cast<float>(size) + least_variance;

  lines.evidence.resize(lines.batches() * bayes::in_triangle(coordinates + 1, 0));
  lines.noise_scales = Scales(size);
  lines.counts = lines.squares = lines.shared_logs = Array::Zero(padded);
  lines.precisions = lines.widths = Array::Ones(padded);
  lines.shown.resize(padded, round_up(kOffset + coordinates, kLanes));
  for (Index batch = 0; batch < lines.batches(); ++batch) show(lines, batch);
}

}  // namespace

Chain::Chain(const Market& market, Variates& variates)
    : noise(market.noise),
      measured_noise(market.noise),
      noise_evidence(market.noise_evidence),
      least_variance(market.least_variance),
      has_fixed_noise(market.has_fixed_noise) {
  check(market);
  const std::array cells{market.rows, market.cols};
  std::array<std::vector<std::int32_t>, 2> renumbered;
  // A component is detectable once its variance on both sides is about this.
  const auto area = static_cast<float>(market.start[0].rows() * market.start[1].rows());
  const float faint =
      std::sqrt(noise * std::sqrt(area) / (std::ssize(market.rows) + std::sqrt(area)));
  for (int side : {0, 1}) {
    RowMatrix<float> start = market.start[side];
    for (auto coordinate : start.colwise()) {
      if (coordinate.isZero(0)) coordinate = std::sqrt(faint / 2) * variates.normals(start.rows());
    }
    renumbered[side] = bayes::arrange(sides[side], count_cells(cells[side], start.rows()), 0);
    start_lines(sides[side], start, faint / 2);
  }
  for (int side : {0, 1}) {
    Lines& lines = sides[side];
    lines.slots.resize(lines.batch_starts.back());
    for (std::size_t at = 0; at < market.rows.size(); ++at) {
      const Index own = renumbered[side][cells[side][at]], lane = own % kLanes;
      Slot& slot =
          lines.slots[lines.batch_starts[own / kLanes] + static_cast<Index>(lines.counts[own]++)];
      slot.partner[lane] = renumbered[1 - side][cells[1 - side][at]];
      slot.low[lane] = market.low[at];
      slot.high[lane] = market.high[at];
      slot.weight[lane] = market.weights[at];
      is_censored |= market.low[at] < market.high[at];
    }
  }
  if (is_censored || has_fixed_noise) outliers.share = 0;
}

float Chain::mean_noise() const {
  // The few cells that would more than double it come and go from fit to fit. What repeats have
  // measured holds the outliers already.
  const float cells = sides[0].counts.sum() + 1;
  const float excess = std::min(outliers.share * (outliers.inflation - 1), 1.0f);
  return noise * (1 + excess * cells / (cells + noise_evidence));
}

void show(Lines& lines, Index batch) {
  const Index first = batch * kLanes;
  for (Index column = 0; column < lines.shown.cols(); column += kLanes) {
    Pack square[kLanes] = {};
    for (Index k = column; k < std::min(column + kLanes, kOffset + lines.coordinates()); ++k) {
      square[k - column] = simd::load(k == kPrecision ? &lines.precisions[first]
                                                      : &lines.values(first, k - kOffset));
    }
    packs::transpose(square);
    for (Index lane = 0; lane < kLanes; ++lane) {
      simd::store(&lines.shown(first + lane, column), square[lane]);
    }
  }
}

}  // namespace malocate::gibbs
