// A test statistic for order: how far values resemble those in adjacent bins of about one cell.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/types.hpp"

namespace malocate::field {

// Σab, Σ(ab)² and Σ|ab| of the bins' sums: a row each for down, across and diagonally. The first
// two take the `straight` values. Values are tamed first, so that no few decide.
RowMatrix<double> adjacent_sums(std::span<const std::int64_t> rows,
                                std::span<const std::int64_t> cols,
                                std::span<const double> straight, std::span<const double> diagonal,
                                std::array<Index, 2> shape);

}  // namespace malocate::field
