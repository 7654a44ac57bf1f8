#include <map>

#include "pairs/methods.hpp"
#include "tests/support.hpp"

namespace malocate {
namespace {

// Values are positions, so that every pair can be told apart.
template <class Key>
Sample numbered_sample(Index side, Index size, const Key& key_at) {
  Sample sample{side, side};
  for (Index i = 0; i < size; ++i) {
    const Index key = key_at(i) % (side * side);
    sample.add(key / side, key % side, i);
  }
  return sample;
}

void expect_brute_force_pairs(const Sample& sample, const DoubleSamples& pairs) {
  std::map<std::pair<Index, Index>, double> waiting;
  Index count = 0;
  for (Index i = 0; i < std::ssize(sample.rows); ++i) {
    const auto [entry, is_first] = waiting.try_emplace({sample.rows[i], sample.cols[i]}, i);
    if (is_first) continue;
    ASSERT_LT(count, pairs.size);
    ASSERT_EQ(std::pair(Index{pairs.rows[count]}, Index{pairs.cols[count]}), entry->first);
    ASSERT_EQ(pairs.first[count], entry->second);
    ASSERT_EQ(pairs.second[count++], i);
    waiting.erase(entry);
  }
  EXPECT_EQ(count, pairs.size);
}

}  // namespace

TEST(Pairs, EveryMethodAgreesWithBruteForce) {
  Context context(kThreads);
  for (const Index size : {1, 2, 63, 1025, 65'535, 65'536, 100'001}) {
    for (const Index side : {1, 7, 150}) {
      const auto sample = numbered_sample(side, size, [](Index i) { return mix_bits(i); });
      expect_brute_force_pairs(sample, pairs::pair_by_cell(context, sample));
      expect_brute_force_pairs(sample, pairs::pair_by_hash(sample));
      expect_brute_force_pairs(sample, pairs::pair_by_partition(context, sample));
    }
  }
}

TEST(Pairs, SortedRunsMayCrossWordsAndTasks) {
  Context context(kThreads);
  for (const Index run : {1, 3, 64, 1001, 1'000'000}) {
    const auto sample = numbered_sample(1000, 270'001, [&](Index i) { return (i + 1) / run; });
    expect_brute_force_pairs(sample, pairs::pair_if_sorted(context, sample).value());
  }
}

TEST(Pairs, TheSieveKeepsEveryRepeatAndLittleElse) {
  Context context(kThreads), serial;
  for (const Index size : {2048, 4099, 100'001}) {
    // The last tenth repeats the first, so partners lie in different threads' stretches.
    const Index period = size - size / 10;
    const auto sample =
        numbered_sample(1'000'000, size, [&](Index i) { return mix_bits(i % period) >> 1; });
    const auto positions = pairs::possible_repeats(context, sample);
    EXPECT_EQ(positions, pairs::possible_repeats(serial, sample));
    EXPECT_LT(std::ssize(positions), size * 0.27);
    expect_brute_force_pairs(sample, double_samples(context, sample));
  }
}

TEST(Pairs, WideShapesUseEveryBitOfTheKey) {
  Context context(kThreads);
  for (const Index side : {1'000'000LL, 3'000'000'000LL}) {
    const auto sample =
        numbered_sample(side, 140'000, [](Index i) { return mix_bits(i % 60'000); });
    expect_brute_force_pairs(sample, double_samples(context, sample));
  }
}

}  // namespace malocate
