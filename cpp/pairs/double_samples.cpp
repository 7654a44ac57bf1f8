#include "pairs/double_samples.hpp"

#include <cmath>
#include <limits>
#include <stdexcept>

#include "pairs/methods.hpp"

namespace malocate {
namespace {

// Past these sizes a table takes more than 4 MB, and partitioning repays its extra passes.
constexpr Index kCachedCells = 1 << 20, kCachedObservations = 1 << 17;
// Below these, an exact table is as quick as the sieve. Above them, the sieve outgrows the caches.
constexpr Index kLeastSieved = 1 << 11, kMostSieved = 1 << 21;

// Whether fewer than about one observation in three repeats a cell. In random order, the first
// c·√n observations hold c²/n of the pairs, so that share of repeats shows as c²/6 of them.
bool sieve_pays(const Observations& data) {
  constexpr double kReach = 8;
  if (data.size() < kLeastSieved || data.size() > kMostSieved) return false;
  const auto size = static_cast<std::size_t>(kReach * std::sqrt(data.size()));
  const Observations start{data.rows.first(size), data.cols.first(size), data.values.first(size),
                           data.n_rows, data.n_cols};
  return pairs::pair_by_hash(start).size < kReach * kReach / 6;
}

DoubleSamples pair_hashes(Context& context, const Observations& data) {
  if (data.size() > kCachedObservations && pairs::can_partition(data)) {
    return pairs::pair_by_partition(context, data);
  }
  return pairs::pair_by_hash(data);
}

DoubleSamples pair_among(Context& context, const Observations& data,
                         std::span<const std::uint32_t> positions) {
  const std::size_t size = positions.size();
  if (size < 2) return DoubleSamples(0);
  const auto indices = make_buffer<std::int64_t>(2 * size);
  const std::span rows(indices.get(), size), cols(indices.get() + size, size);
  const auto values = make_buffer<double>(size);
  context.for_chunks(size, kCachedObservations / 8, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      rows[i] = data.rows[positions[i]];
      cols[i] = data.cols[positions[i]];
      values[i] = data.values[positions[i]];
    }
  });
  return pair_hashes(context, {rows, cols, {values.get(), size}, data.n_rows, data.n_cols});
}

}  // namespace

DoubleSamples::DoubleSamples(Index size)
    : size(size),
      memory(make_buffer<std::byte>(2 * size * (sizeof(*rows) + sizeof(*first)))),
      rows(reinterpret_cast<std::int64_t*>(memory.get())),
      cols(rows + size),
      first(reinterpret_cast<double*>(cols + size)),
      second(first + size) {}

DoubleSamples double_samples(Context& context, const Observations& data) {
  if (data.size() > std::numeric_limits<std::int32_t>::max()) {
    throw std::length_error("data has more than the limit of 2^31 - 1 observations");
  }
  if (data.size() < 2) return DoubleSamples(0);
  if (auto found = pairs::pair_if_sorted(context, data)) return std::move(*found);
  if (data.n_rows * data.n_cols <= std::min(kCachedCells, data.size())) {
    return pairs::pair_by_cell(context, data);
  }
  return sieve_pays(data) ? pair_among(context, data, pairs::possible_repeats(context, data))
                          : pair_hashes(context, data);
}

}  // namespace malocate
