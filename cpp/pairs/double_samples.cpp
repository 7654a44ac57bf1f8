#include "pairs/double_samples.hpp"

#include <limits>
#include <stdexcept>

#include "pairs/methods.hpp"

namespace malocate {
namespace pairs {

DoubleSamples allocate_pairs(Index size) {
  return {size, make_buffer<std::int64_t>(size), make_buffer<std::int64_t>(size),
          make_buffer<double>(size), make_buffer<double>(size)};
}

void write_pairs(const Observations& data, std::span<const Match> matches, DoubleSamples& pairs,
                 Index offset) {
  const auto copy = [&](const auto* __restrict from, auto* __restrict to, auto which) {
    for (const Match& match : matches) *to++ = from[match.*which];
  };
  copy(data.rows.data(), pairs.rows.get() + offset, &Match::second);
  copy(data.cols.data(), pairs.cols.get() + offset, &Match::second);
  copy(data.values.data(), pairs.second.get() + offset, &Match::second);
  copy(data.values.data(), pairs.first.get() + offset, &Match::first);
}

}  // namespace pairs

DoubleSamples double_samples(Context& context, const Observations& data) {
  constexpr Index kCachedCells = 1 << 20, kCellsPerObservation = 1;
  constexpr Index kCachedObservations = 60'000;

  if (data.size() > std::numeric_limits<std::int32_t>::max()) {
    throw std::length_error("data has more than the limit of 2^31 - 1 observations");
  }
  if (data.size() < 2) return pairs::allocate_pairs(0);
  if (data.n_rows * data.n_cols <= std::min(kCachedCells, kCellsPerObservation * data.size())) {
    return pairs::pair_by_cell(context, data);
  }
  if (data.size() > kCachedObservations && pairs::can_partition(data)) {
    return pairs::pair_by_partition(context, data);
  }
  return pairs::pair_by_hash(data);
}

}  // namespace malocate
