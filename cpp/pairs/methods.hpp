// The ways of pairing, which all give the same result, and what they share.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "pairs/double_samples.hpp"

namespace malocate::pairs {

// No table at all, if each cell's observations are adjacent because the cells come in order.
std::optional<DoubleSamples> pair_if_sorted(Context& context, const Observations& data);

// One table entry per cell: for shapes with few cells.
DoubleSamples pair_by_cell(Context& context, const Observations& data);

// One hash table: for as many observations as the cache holds.
DoubleSamples pair_by_hash(const Observations& data);

// Partitions first, so that each hash table fits in cache.
bool can_partition(const Observations& data);
DoubleSamples pair_by_partition(Context& context, const Observations& data);

// The ascending positions of all observations whose cell repeats, and of a few others.
std::vector<std::uint32_t> possible_repeats(Context& context, const Observations& data);

// Where a pair's two observations lie.
struct Match {
  std::uint32_t first, second;
};

// The bits needed to number `count` things.
inline int bits_for(Index count) { return std::bit_width(static_cast<std::uint64_t>(count - 1)); }

inline std::uint64_t cell_key(const Observations& data, Index i) {
  return static_cast<std::uint64_t>(data.rows[i]) * data.n_cols + data.cols[i];
}

inline void write_pair(const Observations& data, Match match, DoubleSamples& pairs, Index at) {
  pairs.rows[at] = data.rows[match.second];
  pairs.cols[at] = data.cols[match.second];
  pairs.first[at] = data.values[match.first];
  pairs.second[at] = data.values[match.second];
}

inline void write_pairs(const Observations& data, std::span<const Match> matches,
                        DoubleSamples& pairs, Index offset) {
  constexpr std::size_t kAhead = 48;  // a first value may lie anywhere in memory
  for (std::size_t i = 0; i < matches.size(); ++i) {
    if (i + kAhead < matches.size()) __builtin_prefetch(&data.values[matches[i + kAhead].first]);
    write_pair(data, matches[i], pairs, offset + i);
  }
}

}  // namespace malocate::pairs
