#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <utility>

#include "pairs/methods.hpp"

namespace malocate::pairs {

// Scrambles a cell's key within the bits that the shape needs, and moves those to the top of the
// word. Each step is a bijection, so equal hashes mean equal cells.
class CellHash {
 public:
  explicit CellHash(const Observations& data)
      : data_(data), bits_(std::max(bits_for(data.n_rows * data.n_cols), 2)) {}

  int bits() const { return bits_; }

  void fill(Index begin, Index end, std::uint64_t* __restrict hashes) const {
    const std::uint64_t unit = std::uint64_t{1} << (64 - bits_);
    const int shift = bits_ / 2;
    for (Index i = begin; i < end; ++i) {
      // SplitMix64's constants. With a round fewer, some strides crowd into a few slots.
      std::uint64_t hash = cell_key(data_, i) * (0x9e3779b97f4a7c15 * unit);
      hash = (hash ^ ((hash >> shift) & -unit)) * 0xbf58476d1ce4e5b9;
      *hashes++ = (hash ^ ((hash >> shift) & -unit)) * 0x94d049bb133111eb;
    }
  }

 private:
  const Observations data_;
  const int bits_;
};

// Pairs equal hashes, with a chained hash table that is reused from one batch to the next.
//
// Linking every hash to the one before it in its slot takes no comparison and no branch. Only
// those that found their slot taken then walk their chain, which ends at once for a true repeat.
class Matcher {
 public:
  // Sized for about `distinct` different hashes in a batch.
  explicit Matcher(Index distinct) : slot_bits_(bits_for(kSlotsPerHash * distinct)) {}

  // Room for the next batch.
  std::uint64_t* prepare(Index size) {
    size_ = size;
    const Index link_bytes = has_short_links() ? sizeof(std::uint16_t) : sizeof(std::uint32_t);
    const Index bytes = (size + 2) * (sizeof(std::uint64_t) + sizeof(Match) / 2 + sizeof(bool)) +
                        (slots() + 2 * size + 2) * link_bytes;
    if (bytes > capacity_) {
      capacity_ = bytes + bytes / 8;
      memory_ = make_buffer<std::byte>(capacity_);
    }
    return reinterpret_cast<std::uint64_t*>(memory_.get()) + 1;
  }

  // The batch's pairs as places in it, by order of the second. Low `ignored_bits` are not compared.
  std::span<Match> match(int ignored_bits) {
    const std::uint64_t tolerance = (std::uint64_t{1} << ignored_bits) - 1;
    return has_short_links() ? match<std::uint16_t>(tolerance) : match<std::uint32_t>(tolerance);
  }

 private:
  static constexpr Index kSlotsPerHash = 5;

  Index slots() const { return Index{1} << slot_bits_; }
  bool has_short_links() const { return size_ <= std::numeric_limits<std::uint16_t>::max(); }

  // Links count places from 1, and 0 ends a chain.
  template <class Link>
  [[gnu::noinline]] std::span<Match> match(std::uint64_t tolerance) {
    const Index size = size_;
    auto* const hashes = reinterpret_cast<std::uint64_t*>(memory_.get());
    auto* const matches = reinterpret_cast<Match*>(hashes + size + 1);
    auto* const heads = reinterpret_cast<Link*>(matches + size / 2 + 1);
    Link* const earlier = heads + slots();
    Link* const suspects = earlier + size + 1;
    auto* const is_second = reinterpret_cast<bool*>(suspects + size + 1);

    std::fill_n(heads, slots(), 0);
    const int shift = 64 - slot_bits_;
    std::size_t suspect_count = 0;
#pragma GCC unroll 4
    for (Index place = 1; place <= size; ++place) {
      const Link before = std::exchange(heads[hashes[place] >> shift], place);
      earlier[place] = before;
      suspects[suspect_count] = place;
      suspect_count += before != 0;
    }

    std::fill_n(is_second + 1, size, false);
    is_second[0] = true;  // so nothing pairs with the end of a chain
    std::size_t count = 0;
    for (const Link place : std::span(suspects, suspect_count)) {
      Link other = earlier[place];
      while ((hashes[other] ^ hashes[place]) > tolerance && (other = earlier[other]) != 0) continue;
      const bool paired = !is_second[other];
      is_second[place] = paired;
      matches[count] = {other - 1u, place - 1u};
      count += paired;
    }
    return {matches, count};
  }

  int slot_bits_;
  Index size_ = 0, capacity_ = 0;
  // One block, which the allocator keeps between calls where it would return several to the system.
  Buffer<std::byte> memory_;
};

}  // namespace malocate::pairs
