// Cells in order, as from a table, a compressed matrix or a sorted file, need one bit each.
#include <atomic>
#include <vector>

#include "pairs/methods.hpp"

namespace malocate::pairs {
namespace {

using Word = std::uint64_t;

constexpr Index kWordsPerTask = 4096;

// Sets a bit for each of 64 observations that repeats the one before; false if one is out of order.
bool mark_repeats(const Observations& data, Index word, Word& repeats) {
  Word marks = 0, disorder = 0;
  const Index begin = 64 * word, end = std::min(begin + 64, data.size());
  for (Index i = std::max<Index>(begin, 1); i < end; ++i) {
    const Word step = cell_key(data, i) - cell_key(data, i - 1);
    marks |= Word{step == 0} << (i - begin);
    disorder |= step;
  }
  repeats = marks;
  return disorder >> 63 == 0;
}

// The first, third, fifth... bits of each run of ones. Adding a run's lowest bit clears the run,
// which picks out the runs that start at even places.
Word alternate_bits(Word ones) {
  constexpr Word kEven = 0x5555555555555555;
  const Word even_starts = ones & ~(ones << 1) & kEven;
  const Word even_runs = ones & ~(ones + even_starts);
  return (even_runs & kEven) | (ones & ~even_runs & ~kEven);
}

}  // namespace

std::optional<DoubleSamples> pair_if_sorted(Context& context, const Observations& data) {
  if (Word first; !mark_repeats(data, 0, first)) return std::nullopt;

  const Index words = ceil_div(data.size(), 64);
  const auto marks = make_buffer<Word>(words);
  std::atomic<bool> sorted = true;
  context.for_chunks(words, kWordsPerTask, [&](Index begin, Index end, int) {
    for (Index word = begin; word < end && sorted; ++word) {
      if (!mark_repeats(data, word, marks[word])) sorted = false;
    }
  });
  if (!sorted) return std::nullopt;

  // From here on, a mark is the second of a pair.
  std::vector<Index> offsets;
  Index total = 0;
  for (Index word = 0; word < words; ++word) {
    if (word % kWordsPerTask == 0) offsets.push_back(total);
    const Word follows_second = word > 0 ? marks[word - 1] >> 63 : 0;
    marks[word] = alternate_bits(marks[word] & ~follows_second);
    total += std::popcount(marks[word]);
  }

  DoubleSamples pairs(total);
  context.for_chunks(words, kWordsPerTask, [&](Index begin, Index end, int) {
    Index offset = offsets[begin / kWordsPerTask];
    for (Index word = begin; word < end; ++word) {
      for (Word bits = marks[word]; bits != 0; bits &= bits - 1) {
        const std::uint32_t second = 64 * word + std::countr_zero(bits);
        write_pair(data, {second - 1, second}, pairs, offset++);
      }
    }
  });
  return pairs;
}

}  // namespace malocate::pairs
