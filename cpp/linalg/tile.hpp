// The inner loop of a matrix product: one tile of the result, held in registers.
#pragma once

#include "linalg/dense.hpp"
#include "linalg/packs.hpp"

namespace malocate::tile {

using simd::kLanes;
using simd::Pack;

// The sums, one row of b and one entry of a must fit in the registers together.
inline constexpr int kRows = simd::kRegisters == 32 ? 8 : 6;
inline constexpr int kPacks = simd::kRegisters == 32 ? 3 : 2;

template <class Scalar>
inline constexpr Index kStrip = kPacks * kLanes<Scalar>;

// A prefetch policy is called at each step of the sum, with the entries of a that it reads.
struct NoPrefetch {
  void operator()(const void*) const {}
};

template <class Scalar>
struct Product {
  View<const Scalar> a;  // read one entry at a time, so any strides serve
  const Scalar* b;       // read by whole registers, so its rows are padded
  Index b_stride;
  View<Scalar> out;
  Scalar scale, keep;
};

// out = tile + keep·out, where out ends inside a register or is stored by columns.
template <class Scalar>
[[gnu::noinline]] void store_irregular(const Scalar* tile, Index stride, View<Scalar> out,
                                       Scalar keep) {
  if (out.col_stride != 1) {
    for (Index col = 0; col < out.cols; ++col) {
      for (Index row = 0; row < out.rows; ++row) {
        out(row, col) = tile[row * stride + col] + (keep == 0 ? 0 : keep * out(row, col));
      }
    }
    return;
  }
  for (Index col = 0; col < out.cols; col += kLanes<Scalar>) {
    const Index count = std::min<Index>(kLanes<Scalar>, out.cols - col);
    for (Index row = 0; row < out.rows; ++row) {
      Pack<Scalar> pack = packs::load_first(tile + row * stride + col, count);
      if (keep != 0) pack += keep * packs::load_first(&out(row, col), count);
      packs::store_first(&out(row, col), pack, count);
    }
  }
}

template <class Scalar, int Rows, int Packs, class Prefetch>
[[gnu::noinline]] void compute(const Product<Scalar>& product, Index first_row, Prefetch& shared) {
  Prefetch prefetch = shared;  // a local copy stays in registers
  constexpr int kWidth = kLanes<Scalar>;
  Pack<Scalar> sums[Rows][Packs] = {};
  const Index row_stride = product.a.row_stride, depth_stride = product.a.col_stride;
  const Index b_stride = product.b_stride;
  const Scalar* a = &product.a(first_row, 0);
  const Scalar* b = product.b;
  for (Index left = product.a.cols; left > 0; --left, a += depth_stride, b += b_stride) {
    prefetch(a);
    Pack<Scalar> b_row[Packs];
#pragma GCC unroll 4
    for (int p = 0; p < Packs; ++p) b_row[p] = simd::load(b + p * kWidth);
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
      for (int p = 0; p < Packs; ++p) sums[r][p] += a[r * row_stride] * b_row[p];
    }
  }

  shared = prefetch;

  const View<Scalar> out = product.out.middle_rows(first_row, Rows);
  const Scalar scale = product.scale, keep = product.keep;
  if (out.col_stride == 1 && out.cols == Packs * kWidth) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
      for (int p = 0; p < Packs; ++p) {
        Scalar* to = out.data + r * out.row_stride + p * kWidth;
        const Pack<Scalar> scaled = scale * sums[r][p];
        simd::store(to, keep == 0 ? scaled : scaled + keep * simd::load(to));
      }
    }
    return;
  }
  alignas(simd::kBytes) Scalar spilled[Rows * Packs * kWidth];
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int p = 0; p < Packs; ++p) {
      simd::store(spilled + (r * Packs + p) * kWidth, scale * sums[r][p]);
    }
  }
  store_irregular(spilled, Packs * kWidth, out, keep);
}

// Every row of the product, for an `out` at most kStrip wide.
template <class Scalar, class Prefetch>
void compute_rows(const Product<Scalar>& product, Prefetch&& prefetch) {
  packs::with_constant<kPacks>(ceil_div(product.out.cols, kLanes<Scalar>), [&](auto width) {
    const Index rows = product.out.rows;
    NoPrefetch none;
    Index row = 0;
    for (; row + kRows <= rows; row += kRows) compute<Scalar, kRows, width>(product, row, prefetch);
    for (; row + 4 <= rows; row += 4) compute<Scalar, 4, width>(product, row, none);
    for (; row < rows; ++row) compute<Scalar, 1, width>(product, row, none);
  });
}

}  // namespace malocate::tile
