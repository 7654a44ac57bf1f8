#include "bayes/rank.hpp"

namespace malocate::bayes {
namespace {

constexpr Index kMaxRank = 256 - kFactors;
// A few components beyond those found probe the residuals; more at first, when nothing is known.
constexpr Index kFirstProbes = 5, kLeastProbes = 3;

// Grades of Model::quality. Chance lifts a probe to about kFound in a 200×200 matrix.
constexpr double kFaded = 1e-4, kUseful = 0.1, kFound = 0.25, kStrong = 0.8;
// A fall in quality of this much, from a strong component, marks the end of the true ones.
constexpr double kGap = 0.35;
// Chance resolves the offsets of n lines by up to this share over √n.
constexpr double kOffsetChance = 5;

Index count_leading(const Model& model, double quality) {
  Index count = 0;
  while (count < model.rank() && model.quality(count) > quality) ++count;
  return count;
}

Index count_found(const Model& model) {
  Index found = 0;
  for (Index k = 0; k < model.rank(); ++k) found += model.quality(k) > kFound;
  return found;
}

}  // namespace

double threshold_variance(const Model& model, Index cells) {
  const auto area = static_cast<double>(model.sides[0].size * model.sides[1].size);
  return std::sqrt(model.error() * std::sqrt(area) / static_cast<double>(cells));
}

Index most_components(const Model& model) { return std::min(kMaxRank, model.shorter_side()); }

void renew_probes(Model& model, Index cells, Random& random) {
  const Index found = count_found(model), before = model.rank();
  const bool crowded = found + 1 >= before;
  const Index probes = before == 0 ? kFirstProbes : std::max(kLeastProbes, crowded ? found / 2 : 0);
  const Index rank = std::min(found + probes, most_components(model));
  if (rank != before) {
    for (Side& side : model.sides) side.set_rank(rank);
  }
  const double variance = threshold_variance(model, cells);
  for (Index k = 0; k < rank; ++k) {
    if (model.quality(k) > kFaded) continue;
    for (Side& side : model.sides) {
      side.coordinates[k + 1] = {.prior_variance = variance, .variance = variance};
      for (float& value : side.factors().col(k)) {
        value = static_cast<float>((random.uniform() - 0.5) * std::sqrt(variance));
      }
    }
  }
}

bool prune(Model& model) {
  const Index strong = count_leading(model, kStrong), useful = count_leading(model, kUseful);
  const bool clear =
      strong > 0 && (strong == useful || model.quality(strong) < model.quality(strong - 1) - kGap);
  for (Side& side : model.sides) {
    side.set_rank(clear ? strong : useful);
    Coordinate& offset = side.coordinates[0];
    const double chance =
        std::clamp(kOffsetChance / std::sqrt(static_cast<double>(side.size)), kUseful, 2 * kFound);
    // Until a component is clear, even faint offsets are the best ranking of the lines.
    side.has_offsets = (strong == 0 && offset.spread > 0) ||
                       (offset.resolved > chance && offset.spread > 1e3 * kNoiseFloor);
    if (side.has_offsets) continue;
    model.level += side.column(kOffset).cast<double>().mean();
    side.column(kOffset).setZero();
    if (side.trend.size() > 0) side.trend.col(kOffset).setZero();
    offset.prior_variance = kNoiseFloor * model.noise;
  }
  return clear;
}

}  // namespace malocate::bayes
