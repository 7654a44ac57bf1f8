#pragma once

#include <cstddef>
#include <cstdint>

#include "core/buffer.hpp"
#include "core/context.hpp"
#include "core/observations.hpp"

namespace malocate {

// Four arrays in one block of memory.
struct DoubleSamples {
  explicit DoubleSamples(Index size);

  Index size;
  Buffer<std::byte> memory;
  std::int64_t *rows, *cols;
  double *first, *second;
};

// Pairs each cell's observations in order of arrival: its first with its second, its third with
// its fourth. Pairs are listed in the order in which they were completed.
DoubleSamples double_samples(Context& context, const Observations& data);

}  // namespace malocate
