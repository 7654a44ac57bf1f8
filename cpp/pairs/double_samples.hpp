#pragma once

#include <cstdint>

#include "core/buffer.hpp"
#include "core/context.hpp"
#include "core/observations.hpp"

namespace malocate {

struct DoubleSamples {
  Index size = 0;
  Buffer<std::int64_t> rows, cols;
  Buffer<double> first, second;
};

// Pairs each cell's observations in order of arrival: its first with its second, its third with
// its fourth. Pairs are listed in the order in which they were completed.
DoubleSamples double_samples(Context& context, const Observations& data);

}  // namespace malocate
