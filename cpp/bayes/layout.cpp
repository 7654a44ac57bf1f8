#include "bayes/layout.hpp"

#include <algorithm>
#include <limits>

namespace malocate::bayes {
namespace {

// Enough work to be worth handing to another thread.
constexpr Index kCellsPerTask = 6000;

}  // namespace

std::vector<std::int32_t> arrange(Batches& layout, const std::vector<std::int32_t>& lengths,
                                  Index shortest) {
  layout.full_size = std::ssize(lengths);
  for (Index row = 0; row < layout.full_size; ++row) {
    if (lengths[row] >= shortest) layout.original.push_back(static_cast<std::int32_t>(row));
  }
  std::ranges::stable_sort(layout.original, std::greater{}, [&](auto row) { return lengths[row]; });

  for (const auto row : layout.original) layout.lengths.push_back(lengths[row]);
  layout.batch_starts = layout.task_starts = {0};
  for (Index first = 0, batch = 1; first < layout.size(); first += kLanes, ++batch) {
    const Index end = layout.batch_starts.back() + lengths[layout.original[first]];
    layout.batch_starts.push_back(end);
    const Index in_task = (end - layout.batch_starts[layout.task_starts.back()]) * kLanes;
    if (in_task >= kCellsPerTask || first + kLanes >= layout.size()) {
      layout.task_starts.push_back(batch);
    }
  }
  std::vector<std::int32_t> renumbered(lengths.size());
  for (std::int32_t row = 0; row < layout.size(); ++row) renumbered[layout.original[row]] = row;
  return renumbered;
}

Problem lay_out(Context& context, const Observations& data) {
  const ObservedCells cells = collapse_repeats(context, data);
  context.checkpoint();
  Problem problem;
  problem.cells = cells.size();
  const Eigen::Map<const Vector<double>> means(cells.means.data(), cells.size());
  problem.centre = means[0] + (means.array() - means[0]).mean();
  problem.repeats = data.size() - cells.size();
  const auto repeats = static_cast<double>(problem.repeats);
  problem.scale = std::sqrt(((means.array() - problem.centre).square().sum() + cells.scatter) /
                            static_cast<double>(data.size()));
  const double shrink = problem.scale > 0 ? 1 / problem.scale : 0;
  for (const float count : cells.counts) problem.mean_inverse_count += 1.0 / count;
  problem.mean_inverse_count /= static_cast<double>(cells.size());
  problem.repeat_variance =
      repeats > 0 ? problem.mean_inverse_count * cells.scatter * shrink * shrink / repeats
                  : std::numeric_limits<double>::infinity();

  std::array lengths{std::vector<std::int32_t>(cells.n_rows),
                     std::vector<std::int32_t>(cells.n_cols)};
  for (Index row = 0; row < cells.n_rows; ++row) {
    lengths[0][row] = static_cast<std::int32_t>(cells.starts[row + 1] - cells.starts[row]);
  }
  for (const auto col : cells.cols) ++lengths[1][col];
  const std::array renumbered{arrange(problem.sides[0], lengths[0], 1),
                              arrange(problem.sides[1], lengths[1], 1)};

  context.for_each(2, [&](Index side, int) {
    Layout& layout = problem.sides[side];
    layout.slots.resize(layout.batch_starts.back());
    std::vector<std::int32_t> filled(layout.size());
    for (const auto row : problem.sides[0].original) {
      for (Index at = cells.starts[row]; at < cells.starts[row + 1]; ++at) {
        const std::array cell{renumbered[0][row], renumbered[1][cells.cols[at]]};
        const Index own = cell[side], lane = own % kLanes;
        Slot& slot = layout.slots[layout.batch_starts[own / kLanes] + filled[own]++];
        slot.partner[lane] = cell[1 - side];
        slot.value[lane] = static_cast<float>((cells.means[at] - problem.centre) * shrink);
        slot.count[lane] = static_cast<float>(cells.counts[at] * problem.mean_inverse_count);
      }
    }
  });
  return problem;
}

}  // namespace malocate::bayes
