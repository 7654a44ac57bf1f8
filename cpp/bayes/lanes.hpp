// Rows are solved side by side, one in each SIMD lane, so every step is scalar code on packs.
#pragma once

#include <cmath>
#include <utility>

#include "core/simd.hpp"
#include "core/types.hpp"

namespace malocate::bayes {

using Pack = simd::Pack<float>;
inline constexpr Index kLanes = simd::kLanes<float>;

inline Pack broadcast(float value) { return value + Pack{}; }

inline Pack sqrt(Pack pack) {
  for (Index lane = 0; lane < kLanes; ++lane) pack[lane] = std::sqrt(pack[lane]);
  return pack;
}

// Transposes a square of packs by swapping ever smaller off-diagonal blocks.
template <int kBlock = kLanes / 2>
[[gnu::always_inline]] inline void transpose_square(Pack* square) {
  const auto swap_blocks = []<int... kLane>(Pack& a, Pack& b,
                                            std::integer_sequence<int, kLane...>) {
    const Pack upper =
        __builtin_shufflevector(a, b, (kLane & kBlock ? kLanes + kLane - kBlock : kLane)...);
    b = __builtin_shufflevector(a, b, (kLane & kBlock ? kLanes + kLane : kLane + kBlock)...);
    a = upper;
  };
#pragma GCC unroll 16
  for (int row = 0; row < kLanes; ++row) {
    if (row & kBlock) continue;
    swap_blocks(square[row], square[row + kBlock], std::make_integer_sequence<int, kLanes>{});
  }
  if constexpr (kBlock > 1) transpose_square<kBlock / 2>(square);
}

// Reads kLanes columns of the rows row_at(0), row_at(1), ... into one pack for each column.
template <class RowAt>
[[gnu::always_inline]] inline void load_columns(const RowAt& row_at, Pack* columns) {
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes; ++lane) columns[lane] = simd::load<float>(row_at(lane));
  transpose_square(columns);
}

}  // namespace malocate::bayes
