#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "bayes/lanes.hpp"
#include "core/context.hpp"
#include "core/observations.hpp"

namespace malocate::bayes {

// One observed cell from each row of a batch. Rows that have run out have a count of zero.
struct Slot {
  std::array<std::int32_t, kLanes> partner;
  Pack value, count;
};

// Rows renumbered by falling length, so that the rows of a batch are about equally long.
struct Batches {
  Index full_size = 0;
  std::vector<std::int32_t> original, lengths;  // each row's number in the data, and its cells
  std::vector<Index> batch_starts;              // into slots
  std::vector<Index> task_starts;               // into batches

  Index size() const { return std::ssize(original); }
  Index tasks() const { return std::ssize(task_starts) - 1; }
};

// Batches the rows that have at least `shortest` cells. Returns each original row's new number.
std::vector<std::int32_t> arrange(Batches& batches, const std::vector<std::int32_t>& lengths,
                                  Index shortest);

// The observed cells as the rows see them, or as the columns do. Empty rows are left out.
struct Layout : Batches {
  std::vector<Slot> slots;
};

// A matrix to complete, standardised to mean 0 and variance 1 so that float32 suffices.
struct Problem {
  std::array<Layout, 2> sides;
  double centre = 0, scale = 0;
  Index cells = 0, repeats = 0;
  // Counts are stored multiplied by this, so that a typical cell counts once.
  double mean_inverse_count = 0;
  // The noise variance of a typical cell's mean, as repeats reveal it; infinite without any.
  double repeat_variance = 0;
};

Problem lay_out(Context& context, const Observations& data);

}  // namespace malocate::bayes
