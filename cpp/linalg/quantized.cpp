#include "linalg/quantized.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#ifdef __AVX512F__
#include <cpuid.h>
#endif

#include "core/random.hpp"
#include "linalg/blocks.hpp"
#include "linalg/packs.hpp"

namespace malocate {
namespace {

// Two 16-bit integers, which are neighbours along the sum that they take part in.
using Word = std::uint32_t;
using Words = simd::Pack<Word>;
using Integers = simd::Pack<std::int32_t>;
using Floats = simd::Pack<float>;

constexpr int kLanes = simd::kLanes<float>;
constexpr int kLine = 16;  // the words in a cache line
constexpr int kSide = 128, kPairs = kSide / 2;
// Sums along a tile then fit in 31 bits: kSide·kLargestEntry² does, and by Cauchy-Schwarz so does
// the product with a vector of length kVectorLength.
constexpr float kLargestEntry = 4095, kVectorLength = 32700;
constexpr double kRoundingVariance = 1.0 / 6;
constexpr Index kHugePage = 2 << 20;

// sums + the two products of the halves of each word.
[[gnu::always_inline]] inline Words add_products(Words sums, Words a, Words b) {
#if defined(__AVX512F__)
  // This is beyond the variant's instruction set, so is_supported() asks the processor.
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
#elif defined(__AVX2__)
  sums += Words(_mm256_madd_epi16(__m256i(a), __m256i(b)));
  asm("" : "+x"(sums));  // or GCC postpones the additions, and runs out of registers
  return sums;
#else
  const auto high = [](Words words) { return Integers(words) >> 16; };
  return sums + Words(high(a) * high(b) + high(a << 16) * high(b << 16));
#endif
}

// The rows of a result that half of the registers hold, when each row takes Packs of them.
template <int Packs>
constexpr int kRows = simd::kRegisters / 2 / Packs;

// out[r] += scale·Σ a(pair, r)·b(pair), over a multiple of 8 pairs. A pair is passed as a multiple
// of 8 and a remainder, so that the addresses within a turn of the loop are constants. b gives one
// register at a time: for AVX2, GCC copies an array of them in halves, and reading it back stalls.
template <int Packs, class Left, class Right>
[[gnu::always_inline]] inline void accumulate(Index pairs, const Left& a, const Right& b,
                                              const std::array<Floats, Packs>& scale, float* out,
                                              Index out_stride) {
  Words sums[kRows<Packs>][Packs] = {};
  for (Index first = 0; first < pairs; first += 8) {
#pragma GCC unroll 8
    for (int next = 0; next < 8; ++next) {
      Words right[Packs];
#pragma GCC unroll 2
      for (int p = 0; p < Packs; ++p) right[p] = b(first + next, p);
#pragma GCC unroll 16
      for (int r = 0; r < kRows<Packs>; ++r) {
        const Words left = Words{} + a(first, next, r);
#pragma GCC unroll 2
        for (int p = 0; p < Packs; ++p) sums[r][p] = add_products(sums[r][p], left, right[p]);
      }
    }
  }
#pragma GCC unroll 16
  for (int r = 0; r < kRows<Packs>; ++r) {
#pragma GCC unroll 2
    for (int p = 0; p < Packs; ++p) {
      float* const to = out + r * out_stride + p * kLanes;
      const Floats sum = __builtin_convertvector(Integers(sums[r][p]), Floats);
      simd::store(to, simd::load(to) + scale[p] * sum);
    }
  }
}

// Rounds up with a probability equal to the fractional part.
class Rounder {
 public:
  explicit Rounder(std::uint64_t stream) {
    Random random(0, stream);
    for (int lane = 0; lane < kLanes; ++lane) state_[lane] = static_cast<Word>(random.bits());
  }

  Words operator()(Floats low, Floats high) {
    state_ =
        state_ * 747796405 + 2891336453;  // a linear congruential step, whose top bits are used
    return (round(low, state_ >> 25) & 0xffff) | round(high, state_ >> 18 & 127) << 16;
  }

 private:
  // An offset makes the sum positive, where truncating rounds down. Seven bits of chance fit
  // exactly in a float of that size, so integers stay as they are.
  static Words round(Floats value, Words chance) {
    constexpr Word kOffset = 1 << 15;
    const Floats lift =
        __builtin_convertvector(Integers(chance), Floats) / 128 + (kOffset + 0.5f / 128);
    return Words(__builtin_convertvector(value + lift, Integers)) - kOffset;
  }

  Words state_;
};

// kSide rows of a block of vectors, each column with its own step.
template <int Packs>
struct Piece {
  static constexpr int kWidth = Packs * kLanes;

  void assign(const float* rows, Rounder& rounder) {
    for (int p = 0; p < Packs; ++p) {
      const auto row = [&](int i) { return simd::load(rows + i * kWidth + p * kLanes); };
      Floats squares = Floats{} + 1e-36f;  // more than the squares that underflow
      for (int i = 0; i < kSide; ++i) squares += row(i) * row(i);
      for (int lane = 0; lane < kLanes; ++lane) {
        steps[p][lane] = std::sqrt(squares[lane]) / kVectorLength;
      }
      const Floats scale = 1 / steps[p];
      for (int pair = 0; pair < kPairs; ++pair) {
        words[pair][p] = rounder(scale * row(2 * pair), scale * row(2 * pair + 1));
      }
    }
  }

  std::array<Floats, Packs> steps_times(float step) const {
    std::array<Floats, Packs> scaled = steps;
    for (Floats& pack : scaled) pack *= step;
    return scaled;
  }

  std::array<Words, Packs> words[kPairs];
  std::array<Floats, Packs> steps;
};

// How much of a side's length falls in one tile, rounded up to whole cache lines.
Index extent(Index length, Index tile) {
  return round_up(std::min<Index>(kSide, length - tile * kSide), kLine);
}

}  // namespace

// A word holds two rows of a column, and a cache line 16 columns, so that products with the
// transpose read the tile in order.
struct QuantizedMatrix::Tile {
  struct Measures {
    float step, squares;
  };

  const Word* column(Index col) const { return &words[col / kLine][0][col % kLine]; }

  // From kSide × kSide floats. The step is not finite if one of them is not.
  Measures assign(const float* entries, Rounder rounder) {
    constexpr int kChains = 4;
    Integers peaks[kChains] = {};  // magnitudes compare as their bits do, with NaN above all
    Floats squares[kChains] = {};
    for (int at = 0; at < kSide * kSide; at += kChains * kLanes) {
      for (int chain = 0; chain < kChains; ++chain) {
        const Floats pack = simd::load(entries + at + chain * kLanes);
        const Integers bits = Integers(pack) & 0x7fffffff;
        peaks[chain] = bits > peaks[chain] ? bits : peaks[chain];
        squares[chain] += pack * pack;
      }
    }
    const auto bits = std::bit_cast<std::array<std::int32_t, kChains * kLanes>>(peaks);
    const float peak = std::bit_cast<float>(std::ranges::max(bits));
    const bool vanishes = peak < 1e-25f;  // far below any matrix whose square a float can hold
    const float scale = vanishes ? 0 : kLargestEntry / peak;
    for (int col = 0; col < kSide; col += kLanes) {
      for (int pair = 0; pair < kPairs; ++pair) {
        const float* const from = entries + 2 * pair * kSide + col;
        simd::store(&words[col / kLine][pair][col % kLine],
                    rounder(scale * simd::load(from), scale * simd::load(from + kSide)));
      }
    }
    return {vanishes ? 0 : peak / kLargestEntry,
            packs::sum<float>(squares[0] + squares[1] + squares[2] + squares[3])};
  }

  // out += step·T·x. The next tile is fetched meanwhile.
  template <int Packs>
  void multiply(Index rows, Index cols, float step, const Piece<Packs>& x, float* out) const {
    typedef std::uint64_t Squares __attribute__((vector_size(simd::kBytes)));
    const auto scale = x.steps_times(step);
    alignas(64) Word by_rows[kSide / kLine][kLine / 2 * kLine];
    for (Index first = 0; first < rows; first += kLine) {
      // Transposing each 2×2 square pairs up columns instead of rows.
      for (Index group = 0; group < cols / kLine; ++group) {
        for (int at = 0; at < kLine / 2 * kLine; at += kLanes) {
          const auto square = Squares(simd::load(&words[group][first / 2][0] + at));
          const Squares swapped = (square ^ square >> 16) & 0xffff0000;
          simd::store(by_rows[group] + at, Words(square ^ swapped ^ swapped << 16));
        }
      }
      for (int row = 0; row < kLine; row += kRows<Packs>) {
        const Word* const start = &by_rows[0][0] + row / 2 * kLine;
        const auto left = [&](Index pair, int next, int r) {
          return start[pair * kLine + r / 2 * kLine + 2 * next + r % 2];
        };
        const auto right = [&](Index pair, int p) {
          if (p == 0) packs::prefetch(this + 1, (first / kLine * kPairs + pair) * 64);
          return x.words[pair][p];
        };
        accumulate<Packs>(cols / 2, left, right, scale, out + (first + row) * x.kWidth, x.kWidth);
      }
    }
  }

  // out += scale·Tᵀ·y for the first `cols` columns, where y(pair, ·) gives two rows of y.
  template <int Packs, class Right>
  void multiply_transposed(Index rows, Index cols, const Right& y,
                           const std::array<Floats, Packs>& scale, float* out,
                           Index out_stride) const {
    for (Index col = 0; col < cols; col += kRows<Packs>) {
      const auto left = [start = column(col)](Index pair, int next, int r) {
        return start[(pair + next) * kLine + r];
      };
      accumulate<Packs>(rows / 2, left, y, scale, out + col * out_stride, out_stride);
    }
  }

  Word words[kSide / kLine][kPairs][kLine];
};

bool QuantizedMatrix::is_supported() {
#if defined(__AVX512F__)
  static const bool has_vnni = [] {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ecx & bit_AVX512VNNI);
  }();
  return has_vnni;
#elif defined(__AVX2__)
  return true;
#else
  return false;
#endif
}

// The spare room lets the tiles start and end on whole huge pages.
QuantizedMatrix::QuantizedMatrix(Index rows, Index cols)
    : cols_(cols),
      tiles_across_(ceil_div(cols, kSide)),
      memory_(make_buffer<std::byte>(ceil_div(rows, kSide) * tiles_across_ * sizeof(Tile) +
                                     2 * kHugePage)),
      col_errors_(Vector<double>::Zero(tiles_across_)) {}

QuantizedMatrix::Tile& QuantizedMatrix::tile(Index down, Index across) const {
  const auto start = round_up(reinterpret_cast<std::uintptr_t>(memory_.get()), kHugePage);
  return reinterpret_cast<Tile*>(start)[down * tiles_across_ + across];
}

template <class Stored>
void QuantizedMatrix::assign(Context& context, View<const Stored> rows) {
  rows_ = rows.rows;
  steps_.resize(ceil_div(rows_, kSide), tiles_across_);
  RowMatrix<float> squares(steps_.rows(), tiles_across_);
  constexpr Index kTilesPerTask = 16;
  context.for_chunks(steps_.size(), kTilesPerTask, [&](Index begin, Index end, int) {
    RowMatrix<float> entries(kSide, kSide);
    for (Index at = begin; at < end; ++at) {
      const Index down = at / tiles_across_, across = at % tiles_across_;
      const Index height = std::min<Index>(kSide, rows_ - down * kSide);
      const Index width = std::min<Index>(kSide, cols_ - across * kSide);
      if (height < kSide || width < kSide) entries.setZero();
      pack(rows.block(down * kSide, across * kSide, height, width), entries.data(), kSide);
      const auto measures = tile(down, across).assign(entries.data(), Rounder(streams_used_ + at));
      steps_(down, across) = measures.step;
      squares(down, across) = measures.squares;
    }
  });
  streams_used_ += steps_.size();

  const RowMatrix<double> errors = kSide * kRoundingVariance * steps_.cast<double>().cwiseAbs2();
  row_error_ = std::max(row_error_, errors.rowwise().sum().maxCoeff());
  col_errors_ += errors.colwise().sum();
  trace_ += squares.cast<double>().sum();
}

template void QuantizedMatrix::assign(Context&, View<const float>);
template void QuantizedMatrix::assign(Context&, View<const double>);

Graininess QuantizedMatrix::graininess() const {
  // Both x and A·x are rounded, in a product.
  constexpr double kVectorError = 2 * kSide * kRoundingVariance / kVectorLength / kVectorLength;
  return {row_error_, col_errors_.maxCoeff(), sums_.empty() ? 0 : kVectorError, trace_};
}

void QuantizedMatrix::apply_normal(Context& context, View<const float> x, View<float> out) {
  for (Index col = 0; col < x.cols; col += 2 * kLanes) {
    const Index width = std::min<Index>(2 * kLanes, x.cols - col);
    packs::with_constant<2>(ceil_div(width, kLanes), [&](auto packs) {
      apply_to_strip<packs>(context, x.middle_cols(col, width), out.middle_cols(col, width));
    });
  }
}

// AᵀA·x = Σ Pᵀ(P·x) over rows P of tiles, so that both products share one pass over memory.
template <int Packs>
void QuantizedMatrix::apply_to_strip(Context& context, View<const float> x, View<float> out) {
  constexpr int kWidth = Piece<Packs>::kWidth;
  const Index panels = steps_.rows();
  RowMatrix<float> padded = RowMatrix<float>::Zero(tiles_across_ * kSide, kWidth);
  pack(x, padded.data(), kWidth);
  const auto pieces = std::make_unique_for_overwrite<Piece<Packs>[]>(tiles_across_);
  Rounder rounder(streams_used_);
  for (Index across = 0; across < tiles_across_; ++across) {
    pieces[across].assign(&padded(across * kSide, 0), rounder);
  }

  // A task has its own sums to clear and add up, which a few rows of tiles repay.
  constexpr Index kLeastPanels = 6, kMaxTasks = 16;
  const Index tasks = std::max<Index>(std::min(panels / kLeastPanels, kMaxTasks) & ~1, 1);
  sums_.resize(tasks);
  context.for_each(tasks, [&](Index task, int) {
    RowMatrix<float>& sum = sums_[task].setZero(padded.rows(), kWidth);
    Rounder rounder(streams_used_ + 1 + task);
    Piece<Packs> image;
    for (Index down = panels * task / tasks; down < panels * (task + 1) / tasks; ++down) {
      const Index height = extent(rows_, down);
      alignas(64) float exact_image[kSide * kWidth] = {};
      for (Index across = 0; across < tiles_across_; ++across) {
        tile(down, across)
            .multiply(height, extent(cols_, across), steps_(down, across), pieces[across],
                      exact_image);
      }
      image.assign(exact_image, rounder);
      for (Index across = 0; across < tiles_across_; ++across) {
        tile(down, across)
            .template multiply_transposed<Packs>(
                height, extent(cols_, across),
                [&](Index pair, int p) { return image.words[pair][p]; },
                image.steps_times(steps_(down, across)), &sum(across * kSide, 0), kWidth);
      }
    }
  });
  streams_used_ += 1 + tasks;
  add_up<float>(context, sums_, out);
}

void QuantizedMatrix::add_gram(Context& context, Matrix<float>& sum) const {
  context.for_each(tiles_across_ * tiles_across_, [&](Index task, int) {
    const Index left = task / tiles_across_, right = task % tiles_across_;
    if (left > right) return;
    RowMatrix<float> block = RowMatrix<float>::Zero(kSide, kSide);
    for (Index down = 0; down < steps_.rows(); ++down) {
      const Floats step = Floats{} + steps_(down, left) * steps_(down, right);
      for (Index col = 0; col < extent(cols_, right); col += 2 * kLanes) {
        const Word* const starts[] = {tile(down, right).column(col),
                                      tile(down, right).column(col + kLanes)};
        const auto columns = [&](Index pair, int p) {
          return simd::load(starts[p] + pair * kLine);
        };
        const Index rows = left == right ? col + 2 * kLanes : kSide;
        tile(down, left)
            .multiply_transposed<2>(extent(rows_, down), rows, columns, {step, step},
                                    &block(0, col), kSide);
      }
    }
    const Index height = std::min<Index>(kSide, cols_ - left * kSide);
    const Index width = std::min<Index>(kSide, cols_ - right * kSide);
    sum.block(right * kSide, left * kSide, width, height) +=
        block.topLeftCorner(height, width).transpose();
  });
}

}  // namespace malocate
