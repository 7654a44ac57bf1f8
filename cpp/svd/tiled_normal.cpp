// A product with compressed rows waits for the second-level cache at every entry, and one with
// their transpose must also write there. Here the matrix and its transpose each have a copy, cut
// into tiles whose share of the vectors fits in the first-level cache, so both products only read.
#include "svd/tiled_normal.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "linalg/blocks.hpp"
#include "linalg/packs.hpp"

namespace malocate {
namespace {

constexpr Index kSide = 512;  // of a tile
constexpr Index kWidth = 16;  // vectors in a block: one cache line in each row
constexpr int kLanes = simd::kLanes<float>, kPacks = kWidth / kLanes;
// A run is what one row has in one tile. Four are summed side by side, to hide the latency.
constexpr int kRuns = 4;
// Shorter runs cost more to visit than they save. Beyond 2 GB, the copies are too dear.
constexpr Index kLeastMeanRun = 4, kMostEntries = 1 << 27;
// An entry of one product, in multiply-adds of a dense product.
constexpr double kEntryCost = 3;

// Runs of about the same length. Zeros pad them to that of the longest.
struct Bundle {
  std::array<std::uint16_t, kRuns> rows;
  std::uint32_t length;
};

// The next entry of each run in a bundle.
struct Step {
  std::array<float, kRuns> values;
  std::array<std::uint16_t, kRuns> offsets;  // into the block of vectors
};

struct Tile {
  // With the longest runs first, little is padding, and the processor predicts each loop's end.
  void bundle(const std::uint32_t* lengths) {
    const auto rank = [&](Index row) { return kSide - std::min<Index>(lengths[row], kSide); };
    std::array<std::uint16_t, kSide + 1> next{};
    std::array<std::uint16_t, kSide> order;
    for (Index row = 0; row < kSide; ++row) ++next[rank(row)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
    const Index filled = next.back();
    for (Index row = 0; row < kSide; ++row) order[next[rank(row)]++] = row;

    bundles.resize(ceil_div(filled, kRuns));
    for (Index at = 0; at < round_up(filled, kRuns); ++at) {
      Bundle& own = bundles[at / kRuns];
      own.rows[at % kRuns] = order[at];
      own.length = std::max(own.length, lengths[order[at]]);
    }
    for (const Bundle& own : bundles) size += own.length;
  }

  // Zeroes the steps, and gives each row the place of its first entry, counted in entries.
  void open(Step* steps, std::uint32_t* places) const {
    std::memset(steps + first, 0, size * sizeof(Step));
    Index step = first;
    for (const Bundle& own : bundles) {
      for (int run = 0; run < kRuns; ++run) places[own.rows[run]] = step * kRuns + run;
      step += own.length;
    }
  }

  // out += T·x.
  void multiply(const Step* steps, const float* x, float* out) const {
    const Step* step = steps + first;
    for (const Bundle& own : bundles) {
      simd::Pack<float> sums[kRuns * kPacks] = {};
      for (const Step* const end = step + own.length; step != end; ++step) {
        packs::prefetch(step, 2048);
#pragma GCC unroll 16
        for (int i = 0; i < kRuns * kPacks; ++i) {
          const int run = i / kPacks;
          sums[i] += step->values[run] * simd::load(x + step->offsets[run] + i % kPacks * kLanes);
        }
      }
#pragma GCC unroll 16
      for (int i = 0; i < kRuns * kPacks; ++i) {
        float* const to = out + own.rows[i / kPacks] * kWidth + i % kPacks * kLanes;
        simd::store(to, simd::load(to) + sums[i]);
      }
    }
  }

  std::vector<Bundle> bundles;
  Index first = 0, size = 0;  // in steps
};

// A matrix whose rows are the compressed lines of `sparse`, or if Transposed, whose columns are.
// Tiles are stored in strips of kSide lines, so that each task builds its own.
template <bool Transposed>
class TiledMatrix {
 public:
  template <class Stored, class Integer>
  TiledMatrix(Context& context, const Compressed<Stored, Integer>& sparse)
      : strips_(ceil_div(sparse.lines(), kSide)),
        per_strip_(ceil_div(sparse.by_rows ? sparse.cols : sparse.rows, kSide)),
        tiles_(strips_ * per_strip_) {
    // For each run, its length and then the place of its next entry.
    const auto runs = make_buffer<std::uint32_t>(tiles_.size() * kSide);
    const auto for_each_entry = [&](Index strip, const auto& visit) {
      std::uint32_t* const own = &runs[strip * per_strip_ * kSide];
      const Index first = strip * kSide, count = std::min(kSide, sparse.lines() - first);
      for (Index line = 0; line < count; ++line) {
        const Index end = sparse.starts[first + line + 1];
        for (Index entry = sparse.starts[first + line]; entry < end; ++entry) {
          const std::size_t index = sparse.indices[entry], within = index % kSide;
          visit(own[Transposed ? index : index - within + line], Transposed ? line : within, entry);
        }
      }
    };

    context.for_each(strips_, [&](Index strip, int) {
      const Index first = strip * per_strip_, end = first + per_strip_;
      std::fill_n(&runs[first * kSide], per_strip_ * kSide, 0);
      for_each_entry(strip, [](std::uint32_t& length, Index, Index) { ++length; });
      for (Index at = first; at < end; ++at) tiles_[at].bundle(&runs[at * kSide]);
    });
    Index size = 0;
    for (Tile& tile : tiles_) tile.first = std::exchange(size, size + tile.size);
    steps_ = make_buffer<Step>(size);

    context.for_each(strips_, [&, steps = steps_.get()](Index strip, int) {
      const Index first = strip * per_strip_, end = first + per_strip_;
      for (Index at = first; at < end; ++at) tiles_[at].open(steps, &runs[at * kSide]);
      for_each_entry(strip, [&](std::uint32_t& next, Index col, Index entry) {
        const std::uint32_t place = std::exchange(next, next + kRuns);
        steps[place / kRuns].values[place % kRuns] = static_cast<float>(sparse.values[entry]);
        steps[place / kRuns].offsets[place % kRuns] = col * kWidth;
      });
    });
  }

  // out = M·x, for blocks of kWidth vectors that are padded to whole tiles.
  void multiply(Context& context, const RowMatrix<float>& x, RowMatrix<float>& out) const {
    const Index height = Transposed ? per_strip_ : strips_;
    out.resize(height * kSide, kWidth);
    context.for_each(height, [&](Index down, int) {
      out.middleRows(down * kSide, kSide).setZero();
      for (Index across = 0; across < x.rows() / kSide; ++across) {
        const Index at = Transposed ? across * per_strip_ + down : down * per_strip_ + across;
        tiles_[at].multiply(steps_.get(), &x(across * kSide, 0), &out(down * kSide, 0));
      }
    });
  }

 private:
  const Index strips_, per_strip_;
  std::vector<Tile> tiles_;
  Buffer<Step> steps_;
};

class TiledNormal final : public Normal<float> {
 public:
  template <class Stored, class Integer>
  TiledNormal(Context& context, const Compressed<Stored, Integer>& sparse)
      : size_(std::min(sparse.rows, sparse.cols)),
        cost_(2 * kEntryCost * (sparse.entries() + 2 * (sparse.rows + sparse.cols))),
        lines_are_rows_(sparse.by_rows == (sparse.rows >= sparse.cols)),
        lines_(context, sparse),
        transposed_(context, sparse) {}

  Index size() const override { return size_; }
  double cost() const override { return cost_; }

  void apply_normal(Context& context, View<const float> x, View<float> out) override {
    for (Index col = 0; col < x.cols; col += kWidth) {
      const Index width = std::min(kWidth, x.cols - col);
      block_.setZero(round_up(size_, kSide), kWidth);
      pack(x.middle_cols(col, width), block_.data(), kWidth);
      if (lines_are_rows_) {
        lines_.multiply(context, block_, image_);
        transposed_.multiply(context, image_, block_);
      } else {
        transposed_.multiply(context, block_, image_);
        lines_.multiply(context, image_, block_);
      }
      add_up<float>(context, {&block_, 1}, out.middle_cols(col, width));
    }
  }

 private:
  const Index size_;
  const double cost_;
  const bool lines_are_rows_;  // of the tall orientation
  const TiledMatrix<false> lines_;
  const TiledMatrix<true> transposed_;
  RowMatrix<float> block_, image_;
};

}  // namespace

template <class Stored, class Integer>
std::unique_ptr<Normal<float>> tiled_normal(Context& context,
                                            const Compressed<Stored, Integer>& sparse) {
  // With a side of two tiles or less, the first-level cache serves the compressed lines too.
  const Index runs = ceil_div(sparse.rows, kSide) * ceil_div(sparse.cols, kSide) * kSide;
  const bool pays = std::min(sparse.rows, sparse.cols) > 2 * kSide &&
                    sparse.entries() >= kLeastMeanRun * runs && sparse.entries() <= kMostEntries;
  return pays ? std::make_unique<TiledNormal>(context, sparse) : nullptr;
}

#define MALOCATE_INSTANTIATE(Stored, Integer) \
  template std::unique_ptr<Normal<float>> tiled_normal(Context&, const Compressed<Stored, Integer>&)
MALOCATE_INSTANTIATE(float, std::int32_t);
MALOCATE_INSTANTIATE(float, std::int64_t);
MALOCATE_INSTANTIATE(double, std::int32_t);
MALOCATE_INSTANTIATE(double, std::int64_t);

}  // namespace malocate
