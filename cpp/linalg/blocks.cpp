#include "linalg/blocks.hpp"

#include "linalg/packs.hpp"

namespace malocate {
namespace {

template <class Scalar, class Stored>
void copy_rows(View<const Stored> from, Scalar* to, Index stride) {
  // The hardware prefetches along a run, but not from one short run to the next.
  const Index bytes = from.cols * sizeof(Stored), apart = from.row_stride * sizeof(Stored);
  const Index ahead = apart > 2 * bytes && bytes <= 2048 ? ceil_div(4096, bytes) * apart : 0;
  for (Index row = 0; row < from.rows; ++row) {
    for (Index at = 0; ahead > 0 && at < bytes + 64; at += 64)
      packs::prefetch(&from(row, 0), ahead + at);
    packs::copy(&from(row, 0), from.cols, to + row * stride);
  }
}

template <class Scalar, class Stored>
void transpose_columns(View<const Stored> from, Scalar* to, Index stride) {
  constexpr int kSide = simd::kLanes<Stored>;
  constexpr Index kRun = 256;  // rows, few enough for the written ones to stay in cache
  const Index rows = from.rows / kSide * kSide, cols = from.cols / kSide * kSide;
  for (Index first = 0; first < rows; first += kRun) {
    for (Index col = 0; col < cols; col += kSide) {
      for (Index row = first; row < std::min(first + kRun, rows); row += kSide) {
        simd::Pack<Stored> square[kSide];
#pragma GCC unroll 16
        for (int i = 0; i < kSide; ++i) {
          packs::prefetch(&from(row, col + i), kSide * from.col_stride * sizeof(Stored));
          square[i] = simd::load(&from(row, col + i));
        }
        packs::transpose(square);
#pragma GCC unroll 16
        for (int i = 0; i < kSide; ++i)
          packs::store_rounded<Stored>(to + (row + i) * stride + col, square[i]);
      }
    }
  }
  for (Index row = 0; row < from.rows; ++row) {
    for (Index col = row < rows ? cols : 0; col < from.cols; ++col) {
      to[row * stride + col] = static_cast<Scalar>(from(row, col));
    }
  }
}

}  // namespace

template <class Scalar, class Stored>
void pack(View<const Stored> from, Scalar* to, Index stride) {
  constexpr Index kWidth = simd::kLanes<Scalar>;
  if (from.cols == 0) return;
  if (const Index ragged = from.cols % kWidth; ragged != 0 && stride % kWidth == 0) {
    for (Index row = 0; row < from.rows; ++row) {
      simd::store(to + row * stride + from.cols - ragged, simd::Pack<Scalar>{});
    }
  }
  if (from.col_stride == 1) {
    copy_rows(from, to, stride);
  } else {
    transpose_columns(from, to, stride);
  }
}

template <class Scalar>
void add_up(Context& context, std::span<const RowMatrix<Scalar>> terms, View<Scalar> out) {
  constexpr Index kTaskEntries = 1 << 18, kWidth = simd::kLanes<Scalar>;
  const Index grain = ceil_div(kTaskEntries, out.cols * std::ssize(terms));
  context.for_chunks(out.rows, grain, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      for (Index col = 0; col < out.cols; col += kWidth) {
        const Index count = std::min(kWidth, out.cols - col);
        simd::Pack<Scalar> sum{};
        for (const auto& term : terms) sum += packs::load_first(&term(row, col), count);
        packs::store_first(&out(row, col), sum, count);
      }
    }
  });
}

template void pack(View<const float>, float*, Index);
template void pack(View<const float>, double*, Index);
template void pack(View<const double>, float*, Index);
template void pack(View<const double>, double*, Index);
template void add_up(Context&, std::span<const RowMatrix<float>>, View<float>);
template void add_up(Context&, std::span<const RowMatrix<double>>, View<double>);

}  // namespace malocate
