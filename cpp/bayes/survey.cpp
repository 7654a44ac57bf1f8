#include "bayes/survey.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace malocate::bayes {
namespace {

// A line needs this many values before its scale is told from another's.
constexpr double kFewest = 5;

std::vector<double> few_levels(std::span<const double> values, Index most) {
  Eigen::ArrayXd levels(most);
  Index count = 0;
  for (const double value : values) {
    if ((levels.head(count) == value).count() > 0) continue;
    if (count == most) return {};
    levels[count++] = value;
  }
  std::sort(levels.data(), levels.data() + count);
  return {levels.data(), levels.data() + count};
}

// The larger of the ratio between the extreme lines, and that which an even spread of log scales
// would have. Both are cut by what chance gives short lines.
double scale_ratio(std::span<const std::int64_t> lines, std::span<const double> values,
                   Index size) {
  if (std::ssize(values) < kFewest * size) return 1;
  // Sums about each line's first value keep their digits, whatever its mean.
  struct Sums {
    double count = 0, first = 0, gaps = 0, squares = 0;
  };
  std::vector<Sums> sums(size);
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (lines[at] < 0 || lines[at] >= size)
      throw std::invalid_argument("an index lies outside the shape");
    Sums& line = sums[lines[at]];
    if (line.count++ == 0) line.first = values[at];
    const double gap = values[at] - line.first;
    line.gaps += gap, line.squares += gap * gap;
  }
  const double extreme = std::sqrt(2 * std::log(size));
  double largest = -std::numeric_limits<double>::infinity(), smallest = -largest;
  double highest = largest, lowest = smallest;
  double known = 0, logs = 0, spread = 0;
  for (const auto& [count, first, gaps, squares] : sums) {
    if (count < kFewest || !(squares > 1e-26 * first * first)) continue;
    const double log = std::log((squares - gaps * gaps / count) / (count - 1)) / 2;
    const double doubt = 1 / std::sqrt(count);
    largest = std::max(largest, log - extreme * doubt);
    smallest = std::min(smallest, log + extreme * doubt);
    highest = std::max(highest, log), lowest = std::min(lowest, log);
    ++known, logs += log, spread += log * log - doubt * doubt;
  }
  if (known == 0) return 1;
  const double variance = std::max(spread / known - std::pow(logs / known, 2), 0.0);
  return std::exp(
      std::max(largest - smallest, std::min(std::sqrt(12 * variance), highest - lowest)));
}

}  // namespace

Survey survey(const Observations& data, Index most_levels) {
  Survey found;
  if (data.size() == 0) return found;
  const Eigen::Map<const Eigen::ArrayXd> values(data.values.data(), data.size());
  found.low = values.minCoeff(), found.high = values.maxCoeff(), found.mean = values.mean();
  found.deviation = found.low < found.high ? std::sqrt((values - found.mean).square().mean()) : 0;
  found.are_whole = std::ranges::all_of(data.values, [](double x) { return x == std::rint(x); });
  found.levels = few_levels(data.values, most_levels);
  if (found.levels.empty()) {
    found.scale_ratios = {scale_ratio(data.rows, data.values, data.n_rows),
                          scale_ratio(data.cols, data.values, data.n_cols)};
  } else {
    found.highest_count = (values == found.high).count();
  }
  return found;
}

}  // namespace malocate::bayes
