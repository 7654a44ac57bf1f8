// Each thread takes one stretch of the observations. A first pass finds what every stretch leaves
// unpaired, so that in the second each starts from the state in which the earlier ones end.
#include <array>
#include <vector>

#include "pairs/methods.hpp"

namespace malocate::pairs {
namespace {

constexpr Index kBlock = 1024;
constexpr Index kLeastStretch = 1 << 15;

// Twice the position of a cell's latest observation, plus one if that awaits a partner.
using State = std::uint32_t;

class Stretch {
 public:
  Stretch(const Observations& data, Index begin, Index end, Index table_size)
      : data_(data), begin_(begin), end_(end), states_(table_size) {}

  // Calls visit(matches) for one block of observations after another.
  template <class Visit>
  void scan(const Visit& visit) {
    std::array<std::uint32_t, kBlock> cells;
    std::array<Match, kBlock> matches;
    // The mask keeps memory safe if the borrowed indices have changed since they were checked.
    const auto mask = static_cast<std::uint32_t>(states_.size() - 1);
    State* const states = states_.data();
    for (Index block = begin_; block < end_; block += kBlock) {
      const Index size = std::min(kBlock, end_ - block);
      for (Index i = 0; i < size; ++i) cells[i] = cell_key(data_, block + i) & mask;
      std::size_t count = 0;
      for (Index i = 0; i < size; ++i) {
        const auto position = static_cast<std::uint32_t>(block + i);
        const State before = states[cells[i]];
        states[cells[i]] = 2 * position + (~before & 1);
        matches[count] = {before / 2, position};
        count += before & 1;
      }
      visit(std::span(matches.data(), count));
    }
  }

  // After a scan from nothing: takes `carried` as the starting state, advances it to the end of
  // this stretch, and returns the number of pairs that will be completed here.
  Index inherit(std::vector<State>& carried) {
    Index newly_waiting = 0;
    for (std::size_t cell = 0; cell < carried.size(); ++cell) {
      const State before = carried[cell], own = states_[cell];
      const State after = (std::max(before, own) & ~1u) | ((before ^ own) & 1);
      newly_waiting += Index{after & 1} - Index{before & 1};
      states_[cell] = before;
      carried[cell] = after;
    }
    return (end_ - begin_ - newly_waiting) / 2;
  }

 private:
  const Observations& data_;
  Index begin_, end_;
  std::vector<State> states_;
};

}  // namespace

DoubleSamples pair_by_cell(Context& context, const Observations& data) {
  const Index table_size = Index{1} << bits_for(data.n_rows * data.n_cols);
  const Index count =
      std::clamp<Index>(data.size() / std::max(kLeastStretch, table_size), 1, context.threads());
  std::vector<Stretch> stretches;
  for (Index s = 0; s < count; ++s) {
    stretches.emplace_back(data, data.size() * s / count, data.size() * (s + 1) / count,
                           table_size);
  }
  context.for_each(count, [&](Index s, int) { stretches[s].scan([](auto) {}); });
  context.checkpoint();

  std::vector<State> carried(table_size);
  std::vector<Index> offsets(count + 1);
  for (Index s = 0; s < count; ++s) offsets[s + 1] = offsets[s] + stretches[s].inherit(carried);

  DoubleSamples pairs(offsets.back());
  context.for_each(count, [&](Index s, int) {
    Index offset = offsets[s];
    stretches[s].scan([&](std::span<const Match> matches) {
      // The passes can disagree only if another thread is overwriting the indices.
      const Index size = std::min<Index>(matches.size(), offsets[s + 1] - offset);
      write_pairs(data, matches.first(size), pairs, offset);
      offset += size;
    });
  });
  return pairs;
}

}  // namespace malocate::pairs
