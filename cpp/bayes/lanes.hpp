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

// Reads kLanes columns of the rows row_at(0), row_at(1), ... into one pack for each column.
template <class RowAt>
[[gnu::always_inline]] inline void load_columns(const RowAt& row_at, Pack (&columns)[kLanes]) {
#pragma GCC unroll 16
  for (int lane = 0; lane < kLanes; ++lane) columns[lane] = simd::load<float>(row_at(lane));
  packs::transpose(columns);
}

}  // namespace malocate::bayes
