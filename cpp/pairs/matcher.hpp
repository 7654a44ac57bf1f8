#pragma once

#include <algorithm>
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
    for (Index i = begin; i < end; ++i) {
      // One multiplication alone would map some strides to a few slots.
      const std::uint64_t once = cell_key(data_, i) * (0x9e3779b97f4a7c15 * unit);
      *hashes++ = (once ^ ((once >> (bits_ / 2)) & -unit)) * 0xbf58476d1ce4e5b9;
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
    if (!heads_) heads_ = make_buffer<Link>(Index{1} << slot_bits_);
    if (size > capacity_) {
      capacity_ = size + size / 8;
      hashes_ = make_buffer<std::uint64_t>(capacity_);
      earlier_ = make_buffer<Link>(capacity_);
      suspects_ = make_buffer<Link>(capacity_);
      matches_ = make_buffer<Match>(capacity_ / 2 + 1);
    }
    return hashes_.get();
  }

  // The batch's pairs as places in it, by order of the second. Low `ignored_bits` are not compared.
  std::span<Match> match(int ignored_bits) {
    const Index suspects = link();
    const std::uint64_t* const hashes = hashes_.get();
    const std::uint64_t tolerance = (std::uint64_t{1} << ignored_bits) - 1;
    Link* const earlier = earlier_.get();
    std::size_t count = 0;
    for (const Link place : std::span(suspects_.get(), suspects)) {
      Link other = earlier[place];
      while ((hashes[other] ^ hashes[place]) > tolerance) {
        other = earlier[other] & ~kPaired;
        if (other == kNone) break;
      }
      if (other == kNone) continue;
      const Link paired = ~earlier[other] & kPaired;
      earlier[place] |= paired;
      matches_[count] = {other, place};
      count += paired != 0;
    }
    return {matches_.get(), count};
  }

 private:
  using Link = std::uint32_t;
  // Marks, in the link that leaves it, the second of a pair.
  static constexpr Link kPaired = Link{1} << 31;
  static constexpr Link kNone = kPaired - 1;
  static constexpr Index kSlotsPerHash = 4;

  // Returns the number of suspects.
  Index link() {
    const std::uint64_t* __restrict hashes = hashes_.get();
    Link* __restrict heads = heads_.get();
    Link* __restrict earlier = earlier_.get();
    Link* __restrict suspects = suspects_.get();
    std::fill_n(heads, Index{1} << slot_bits_, kNone);
    const int shift = 64 - slot_bits_;
    Index count = 0;
    for (Index place = 0, size = size_; place < size; ++place) {
      const Link before = std::exchange(heads[hashes[place] >> shift], place);
      earlier[place] = before;
      suspects[count] = place;
      count += before != kNone;
    }
    return count;
  }

  int slot_bits_;
  Index size_ = 0, capacity_ = -1;
  Buffer<std::uint64_t> hashes_;
  Buffer<Link> heads_, earlier_, suspects_;
  Buffer<Match> matches_;
};

}  // namespace malocate::pairs
