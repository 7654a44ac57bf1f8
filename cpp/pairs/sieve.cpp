// Where repeats are rare, most of the work of pairing is to learn that a cell has no partner. A
// Bloom filter whose bits count to two learns that from a table a tenth the size of an exact one.
#include <array>
#include <vector>

#include "pairs/methods.hpp"

namespace malocate::pairs {
namespace {

// The low half of a word has the bits that were set, and the high half those that were set again.
using Word = std::uint64_t;

// With three bits each, at most one cell in 20 that has no partner passes the sieve.
constexpr Index kCellsPerWord = 4;
constexpr Index kBlock = 1024, kAhead = 32;
// Each stretch has a whole table to clear and merge, which only a few long ones repay.
constexpr Index kLeastStretch = 1 << 15, kMostStretches = 4;

// Only 32 bits, which multiply eight at a time. A collision just lets a cell through.
void fill_hashes(const Observations& data, Index begin, Index end,
                 std::uint32_t* __restrict hashes) {
  for (Index i = begin; i < end; ++i) {
    const std::uint32_t sum = static_cast<std::uint32_t>(data.rows[i]) * 0x9e3779b1 +
                              static_cast<std::uint32_t>(data.cols[i]) * 0x85ebca6b;
    hashes[i] = (sum ^ sum >> 15) * 0xc2b2ae35;
  }
}

// The word and the three bits in it, for each hash of a block.
struct Probes {
  Probes(const std::uint32_t* hashes, Index size, int table_bits) {
    for (Index i = 0; i < size; ++i) {
      words[i] = hashes[i] >> (32 - table_bits);
      const std::uint32_t other = (hashes[i] ^ hashes[i] >> 13) * 0x27d4eb2f;
      bits[i] = 1u << (other >> 27) | 1u << (other >> 22 & 31) | 1u << (other >> 17 & 31);
    }
    std::fill_n(&words[size], kAhead, 0);
  }

  std::array<std::uint32_t, kBlock + kAhead> words, bits;
};

Word combined(Word a, Word b) { return a | b | (a & b) << 32; }

}  // namespace

std::vector<std::uint32_t> possible_repeats(Context& context, const Observations& data) {
  const Index size = data.size();
  const int table_bits = std::max(bits_for(ceil_div(size, kCellsPerWord)), 1);
  const Index table_size = Index{1} << table_bits;
  const Index stretches = std::clamp<Index>(size / kLeastStretch, 1,
                                            std::min<Index>(context.threads(), kMostStretches));
  const Index length = ceil_div(size, stretches);
  // One block, which is large enough for huge pages where the tables alone are not.
  const auto memory = make_buffer<std::byte>(sizeof(Word) * stretches * table_size +
                                             sizeof(std::uint32_t) * (table_size + size));
  auto* const tables = reinterpret_cast<Word*>(memory.get());
  auto* const twice = reinterpret_cast<std::uint32_t*>(tables + stretches * table_size);
  auto* const hashes = twice + table_size;

  context.for_chunks(size, length, [&](Index begin, Index end, int) {
    Word* const table = &tables[begin / length * table_size];
    std::fill_n(table, table_size, 0);
    for (Index block = begin; block < end; block += kBlock) {
      const Index count = std::min(kBlock, end - block);
      fill_hashes(data, block, block + count, hashes);
      const Probes probes(&hashes[block], count, table_bits);
#pragma GCC unroll 4
      for (Index i = 0; i < count; ++i) {
        __builtin_prefetch(&table[probes.words[i + kAhead]]);
        table[probes.words[i]] = combined(table[probes.words[i]], probes.bits[i]);
      }
    }
  });

  context.for_chunks(table_size, ceil_div(table_size, stretches), [&](Index begin, Index end, int) {
    for (Index stretch = 1; stretch < stretches; ++stretch) {
      const Word* const other = tables + stretch * table_size;
      for (Index at = begin; at < end; ++at) tables[at] = combined(tables[at], other[at]);
    }
    for (Index at = begin; at < end; ++at) twice[at] = tables[at] >> 32;
  });

  // The positions that pass overwrite the hashes of their stretch.
  std::vector<std::span<const std::uint32_t>> passed(stretches);
  context.for_chunks(size, length, [&](Index begin, Index end, int) {
    std::uint32_t* next = &hashes[begin];
    for (Index block = begin; block < end; block += kBlock) {
      const Index count = std::min(kBlock, end - block);
      const Probes probes(&hashes[block], count, table_bits);
      // Looking up first lets the cache misses overlap, with no branch waiting on them.
      std::array<std::uint32_t, kBlock> found;
#pragma GCC unroll 8
      for (Index i = 0; i < count; ++i) found[i] = twice[probes.words[i]];
      for (Index first = 0; first < count; first += 32) {
        std::uint32_t marks = 0;
        for (int i = 0; i < std::min<int>(32, count - first); ++i) {
          marks |= std::uint32_t{(probes.bits[first + i] & ~found[first + i]) == 0} << i;
        }
        for (; marks != 0; marks &= marks - 1) *next++ = block + first + std::countr_zero(marks);
      }
    }
    passed[begin / length] = {hashes + begin, next};
  });
  std::vector<std::uint32_t> positions;
  for (const auto part : passed) positions.insert(positions.end(), part.begin(), part.end());
  return positions;
}

}  // namespace malocate::pairs
