// Rows are solved side by side, one in each SIMD lane, so every step is scalar code on packs.
#pragma once

#include <cmath>

#include "core/simd.hpp"
#include "core/types.hpp"
#include "linalg/packs.hpp"

namespace malocate::bayes {

using Pack = simd::Pack<float>;
inline constexpr Index kLanes = simd::kLanes<float>;

inline Pack broadcast(float value) { return value + Pack{}; }

inline Pack sqrt(Pack pack) {
  for (Index lane = 0; lane < kLanes; ++lane) pack[lane] = std::sqrt(pack[lane]);
  return pack;
}

inline Pack min(Pack a, Pack b) { return a < b ? a : b; }
inline Pack max(Pack a, Pack b) { return a > b ? a : b; }

// Applies one of Eigen's vectorised functions.
template <class Function>
inline Pack through_eigen(Pack pack, const Function& function) {
  Eigen::Array<float, kLanes, 1> lanes;
  simd::store(lanes.data(), pack);
  lanes = function(lanes);
  return simd::load(lanes.data());
}

inline Pack exp(Pack pack) {
  return through_eigen(pack, [](const auto& x) { return x.exp(); });
}

inline Pack log(Pack pack) {
  return through_eigen(pack, [](const auto& x) { return x.log(); });
}

// Where entry (row, col ≤ row) stands in a lower triangle that is stored by rows.
constexpr Index in_triangle(Index row, Index col) { return row * (row + 1) / 2 + col; }

// Overwrites one triangle in each lane with its Cholesky factor, whose diagonal is stored inverted.
// The diagonal is first raised by float32's rounding, so a singular matrix is no error.
inline void factorise_lanes(Pack* triangle, Index size) {
  constexpr float kRounding = 2e-6f;
  for (Index row = 0; row < size; ++row) {
    Pack* const own = triangle + in_triangle(row, 0);
    Pack pivot = own[row];
    for (Index col = 0; col < row; ++col) {
      const Pack* const earlier = triangle + in_triangle(col, 0);
      // The newest entry comes last, so that the sums of successive columns overlap.
      Pack even = own[col], odd{};
      for (Index k = 0; k + 1 < col; k += 2) {
        even -= own[k] * earlier[k], odd -= own[k + 1] * earlier[k + 1];
      }
      if (col % 2) even -= own[col - 1] * earlier[col - 1];
      own[col] = (even + odd) * earlier[col];
      pivot -= own[col] * own[col];
    }
    own[row] = 1 / sqrt(max(pivot, Pack{}) + kRounding * own[row]);
  }
}

// x ← L⁻¹·x, for a factor from factorise_lanes.
inline void forward_lanes(const Pack* factor, Index size, Pack* x) {
  for (Index row = 0; row < size; ++row) {
    const Pack* const own = factor + in_triangle(row, 0);
    Pack rest = x[row];
    for (Index k = 0; k < row; ++k) rest -= own[k] * x[k];
    x[row] = rest * own[row];
  }
}

// x ← L⁻ᵀ·x.
inline void back_lanes(const Pack* factor, Index size, Pack* x) {
  for (Index row = size - 1; row >= 0; --row) {
    const Pack* const own = factor + in_triangle(row, 0);
    const Pack solved = x[row] *= own[row];
    for (Index k = 0; k < row; ++k) x[k] -= own[k] * solved;
  }
}

// Reads kLanes columns of the rows row_at(0), row_at(1), ... into one pack for each column.
template <class RowAt>
[[gnu::always_inline]] inline void load_columns(const RowAt& row_at, Pack (&columns)[kLanes]) {
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes; ++lane) columns[lane] = simd::load<float>(row_at(lane));
  packs::transpose(columns);
}

}  // namespace malocate::bayes
