#include "pairs/matcher.hpp"

namespace malocate::pairs {

DoubleSamples pair_by_hash(const Observations& data) {
  Matcher matcher(data.size());
  CellHash(data).fill(0, data.size(), matcher.prepare(data.size()));
  const auto matches = matcher.match(0);
  DoubleSamples pairs(matches.size());
  write_pairs(data, matches, pairs, 0);
  return pairs;
}

}  // namespace malocate::pairs
