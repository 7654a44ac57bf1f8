#include "bayes/links.hpp"

#include <numeric>

#include "core/random.hpp"

namespace malocate::bayes {
namespace {

// A pattern is weakly linked if a walk from row to column to row keeps this share of some contrast
// between the rows, and twice what it would in a random pattern.
constexpr double kWeak = 0.5;
// Enough for a band's first mode to outgrow its second.
constexpr int kSteps = 60;

std::array<Vector<std::int64_t>, 2> find_blocks(const Problem& problem) {
  const auto& [rows, cols] = problem.sides;
  std::vector<Index> parents(cols.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root = [&](Index col) {
    while (parents[col] != col) col = parents[col] = parents[parents[col]];
    return col;
  };
  const auto partner = [](const Layout& layout, Index line, Index at) {
    return layout.slots[layout.batch_starts[line / kLanes] + at].partner[line % kLanes];
  };
  Index count = cols.size();
  for (Index row = 0; row < rows.size() && count > 1; ++row) {
    const Index first = root(partner(rows, row, 0));
    for (Index at = 1; at < rows.lengths[row]; ++at) {
      const Index other = root(partner(rows, row, at));
      count -= other != first;
      parents[other] = first;
    }
  }
  if (count == 1) return {};

  std::array<Vector<std::int64_t>, 2> blocks;
  for (int side : {0, 1}) {
    const Layout& layout = problem.sides[side];
    blocks[side].setConstant(layout.full_size, -1);
    for (Index line = 0; line < layout.size(); ++line) {
      blocks[side][layout.original[line]] = root(side == 0 ? partner(rows, line, 0) : line);
    }
  }
  return blocks;
}

// Each line's mean of `from` over its cells, and one more at zero. Without that, lines with a
// single cell would tie a busy partner to itself, and pass for a weak link.
Vector<float> walk(Context& context, const Layout& layout, const Vector<float>& from) {
  Vector<float> to(round_up(layout.size(), kLanes));
  context.for_each(layout.tasks(), [&](Index task, int) {
    for (Index batch = layout.task_starts[task]; batch < layout.task_starts[task + 1]; ++batch) {
      Pack total{}, count{};
      for (Index at = layout.batch_starts[batch]; at < layout.batch_starts[batch + 1]; ++at) {
        const Slot& slot = layout.slots[at];
        Pack values;
        for (Index lane = 0; lane < kLanes; ++lane) values[lane] = from[slot.partner[lane]];
        total += slot.count > 0 ? values : Pack{};
        count += slot.count > 0 ? broadcast(1) : Pack{};
      }
      simd::store(&to[batch * kLanes], total / (count + 1));
    }
  });
  return to.head(layout.size());
}

std::array<Vector<double>, 2> find_places(Context& context, const Problem& problem) {
  const auto& [rows, cols] = problem.sides;
  const auto n_rows = static_cast<double>(rows.size()), n_cols = static_cast<double>(cols.size());
  const auto cells = static_cast<double>(problem.cells);
  const double by_chance =
      std::pow(std::sqrt(n_rows) + std::sqrt(n_cols), 2) / cells * (1 - cells / (n_rows * n_cols));
  const double weak = std::max(kWeak, 2 * by_chance);
  if (weak >= 1) return {};

  const Vector<float> shares =
      Eigen::Map<const Vector<std::int32_t>>(cols.lengths.data(), cols.size()).cast<float>() /
      cells;
  Random random(0);
  std::array<Vector<float>, 2> places{Vector<float>(), Vector<float>(cols.size())};
  for (float& place : places[1]) place = static_cast<float>(random.uniform());
  // Any one mode holds about 1/√n of a random start. Below a fifth of that, none is weak.
  double lead = 5 * std::sqrt(n_cols);
  for (int step = 0; step < kSteps; ++step) {
    places[1].array() -= shares.dot(places[1]);
    const float length = std::sqrt(shares.dot(places[1].cwiseAbs2()));
    if (step > 0) lead *= length / weak;
    if (!(lead > 1 && length > 0)) return {};
    context.checkpoint();
    places[0] = walk(context, rows, places[1] / length);
    places[1] = walk(context, cols, places[0]);
  }
  std::array<Vector<double>, 2> full;
  for (int side : {0, 1}) {
    full[side].setZero(problem.sides[side].full_size);
    full[side](problem.sides[side].original) = places[side].cast<double>();
  }
  return full;
}

}  // namespace

Links find_links(Context& context, const Problem& problem) {
  auto blocks = find_blocks(problem);
  if (blocks[0].size() > 0) return {.blocks = std::move(blocks), .places = {}};
  return {.blocks = {}, .places = find_places(context, problem)};
}

}  // namespace malocate::bayes
