#include "bayes/pattern.hpp"

#include "linalg/dense.hpp"

namespace malocate::bayes {
namespace {

// More features add little, and each needs several rows to be regressed on.
constexpr Index kFeatures = 16, kLeastRows = 8 * kFeatures;
constexpr int kPowerIterations = 3;

// Uniform draws give lengths whose variance is at most their mean.
bool has_uneven_lengths(const Layout& layout) {
  const Eigen::Map<const Vector<std::int32_t>> lengths(layout.lengths.data(), layout.size());
  const double mean = lengths.cast<double>().mean();
  return (lengths.cast<double>().array() - mean).square().mean() > 4 * mean;
}

// Row i of the result is the sum of `partners` over row i's cells, divided by √(their number).
RowMatrix<float> sum_partners(Context& context, const Layout& layout,
                              const RowMatrix<float>& partners) {
  RowMatrix<float> sums(layout.size(), kFeatures);
  context.for_chunks(layout.size(), 256, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      const Slot* const slots = &layout.slots[layout.batch_starts[row / kLanes]];
      Eigen::Matrix<float, 1, kFeatures> sum = Eigen::Matrix<float, 1, kFeatures>::Zero();
      for (Index at = 0; at < layout.lengths[row]; ++at) {
        sum += partners.row(slots[at].partner[row % kLanes]).head<kFeatures>();
      }
      const auto length = static_cast<float>(layout.lengths[row]);
      sums.row(row) = sum / std::sqrt(length);
      sums(row, 0) = std::log(length);
    }
  });
  return sums;
}

}  // namespace

std::array<RowMatrix<float>, 2> pattern_features(Context& context, const Problem& problem,
                                                 Random& random) {
  const auto& [rows, cols] = problem.sides;
  if (std::min(rows.size(), cols.size()) < kLeastRows) return {};
  if (!has_uneven_lengths(rows) && !has_uneven_lengths(cols)) return {};
  std::array features{RowMatrix<float>(), RowMatrix<float>(cols.size(), kFeatures)};
  for (float& value : features[1].reshaped()) value = static_cast<float>(random.uniform() - 0.5);
  for (int pass = 0; pass < kPowerIterations; ++pass) {
    for (int side : {0, 1}) {
      context.checkpoint();
      features[side] = sum_partners(context, problem.sides[side], features[1 - side]);
      features[side].rowwise() -= features[side].colwise().mean().eval();
      orthonormalize<float>(context, features[side]);
    }
  }
  return features;
}

}  // namespace malocate::bayes
