#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "core/context.hpp"

namespace malocate {

// Sizes empty vectors for a sort to fill. Touching fresh memory is slow, so large ones take a
// thread each.
template <class... Vectors>
void allocate_together(Context& context, Index size, Vectors&... vectors) {
  const auto allocate = [size](auto& vector) {
    vector.reserve(size);
    prefer_huge_pages(vector.data(), size);
    vector.resize(size);
  };
  if (size < 1 << 18) return (allocate(vectors), ...);
  context.for_each(sizeof...(vectors),
                   [&](Index task, int) { ((task-- == 0 ? allocate(vectors) : void()), ...); });
}

// A stable counting sort of `size` items by key(item) < n_keys. Returns where each key's run
// starts, and `size` last. place(begin, end, claim) must move each item of [begin, end), in
// order, to position claim(key(item)).
template <class Key, class Place>
std::vector<std::int64_t> counting_sort(Context& context, Index size, Index n_keys, const Key& key,
                                        const Place& place) {
  // Each part needs counters of its own, which must not outweigh its items.
  const Index parts = std::clamp<Index>(size / (4 * n_keys + (1 << 17)), 1, context.threads());
  const auto boundary = [&](Index part) { return size * part / parts; };
  std::vector<std::vector<std::int64_t>> next(parts);
  context.for_each(parts, [&](Index part, int) {
    next[part].resize(n_keys);
    std::int64_t* counts = next[part].data();
    for (Index item = boundary(part), end = boundary(part + 1); item < end; ++item) {
      ++counts[key(item)];
    }
  });

  std::vector<std::int64_t> starts(n_keys + 1, size);
  for (std::int64_t run = 0, total = 0; run < n_keys; ++run) {
    starts[run] = total;
    for (auto& counts : next) total += std::exchange(counts[run], total);
  }
  context.for_each(parts, [&](Index part, int) {
    place(boundary(part), boundary(part + 1),
          [positions = next[part].data()](Index run) { return positions[run]++; });
  });
  return starts;
}

// Reorders compressed rows by column, calling move(row, from, to) for each entry. Returns where
// each column starts.
template <class Move>
std::vector<std::int64_t> sort_by_column(Context& context, const std::vector<std::int64_t>& starts,
                                         const std::int32_t* cols, Index n_cols, const Move& move) {
  return counting_sort(
      context, starts.back(), n_cols, [cols](Index at) { return cols[at]; },
      [&](Index begin, Index end, const auto& claim) {
        Index row = std::ranges::upper_bound(starts, begin) - starts.begin() - 1;
        for (Index at = begin; at < end; ++at) {
          while (at == starts[row + 1]) ++row;
          move(static_cast<std::int32_t>(row), at, claim(cols[at]));
        }
      });
}

}  // namespace malocate
