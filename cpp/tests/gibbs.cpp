#include "gibbs/sampler.hpp"
#include "tests/support.hpp"

namespace malocate {
namespace {

// A market that owns its arrays. With a `step`, a value is only known to lie between its multiples.
struct SampledMarket {
  SampledMarket(const Matrix<double>& truth, Index size, double step = 0)
      : sample(draw_sample(truth, size, 0.1)), weights(size, 1) {
    for (const double value : sample.values) {
      low.push_back(step > 0 ? step * std::floor(value / step) : value);
      high.push_back(low.back() + step);
    }
  }

  gibbs::Market with_rank(Index rank) const {
    return {sample.rows,
            sample.cols,
            low,
            high,
            weights,
            {0.3f * random_matrix<float>(sample.n_rows, rank + 1, 3),
             0.3f * random_matrix<float>(sample.n_cols, rank + 1, 4)}};
  }

  Sample sample;
  std::vector<float> low, high, weights;
};

std::vector<gibbs::Summary> run_sampler(int threads, const std::vector<gibbs::Market>& markets,
                                        const std::vector<gibbs::Term>& terms = {}) {
  Context context(threads);
  return gibbs::sample(context, markets, terms, {.warm_up = 40, .sweeps = 20, .draws = 3}, 0);
}

Matrix<double> expand(const gibbs::Factors& factors) {
  return plain_product(factors[0], factors[1].transpose());
}

// Each line of each market lies at the node with its own number.
gibbs::Term shared_lines(int side, int size, Index markets) {
  const Vector<std::int32_t> nodes = Vector<std::int32_t>::LinSpaced(size, 0, size - 1);
  return {side, size, std::vector(markets, nodes), {}, {}, {}};
}

}  // namespace

TEST(Gibbs, RecoversALowRankMatrixAlikeOnAnyThreadCount) {
  const auto truth = low_rank_matrix(301, 67, 3);
  for (const double step : {0.0, 0.5}) {
    const SampledMarket market(truth, 12'000, step);
    for (const Index rank : {4, 17}) {
      const auto summary = run_sampler(kThreads, {market.with_rank(rank)})[0];
      EXPECT_LT((expand(summary.mean) - truth).norm(), 0.2 * truth.norm());
      EXPECT_EQ(summary.draws.size(), 3);
      const auto alone = run_sampler(1, {market.with_rank(rank)})[0];
      EXPECT_EQ(distance(expand(summary.mean), expand(alone.mean)), 0);
    }
  }
}

TEST(Gibbs, AThinMarketBorrowsThroughSharedLines) {
  const auto truth = low_rank_matrix(61, 45, 2);
  const SampledMarket thick(truth, 2500), thin(truth, 120);
  const std::vector markets{thick.with_rank(3), thin.with_rank(3)};
  const auto error = [&](const std::vector<gibbs::Term>& terms) {
    return (expand(run_sampler(kThreads, markets, terms)[1].mean) - truth).norm();
  };
  EXPECT_LT(error({shared_lines(0, 61, 2), shared_lines(1, 45, 2)}), 0.6 * error({}));
}

TEST(Gibbs, StaysFiniteWithEveryKindOfTermOnThinShapes) {
  for (const auto& [rows, cols] : {std::pair{1, 1}, {1, 40}, {33, 2}, {17, 70}}) {
    gibbs::Term ordered = shared_lines(0, rows, 2), described = shared_lines(1, cols, 2);
    ordered.links.setConstant(rows, 0.9f)[0] = 0;
    described.basis.setIdentity(cols, 1);
    described.variances.setOnes(1);
    described.nodes[0].resize(0);
    for (const Index size : {0, 1, 50}) {
      const auto truth = low_rank_matrix(rows, cols, 2);
      const SampledMarket exact(truth, size), censored(truth, 30, 1);
      for (const auto& summary : run_sampler(kThreads, {exact.with_rank(2), censored.with_rank(2)},
                                             {ordered, described, shared_lines(1, cols, 2)})) {
        EXPECT_TRUE(expand(summary.mean).allFinite());
        EXPECT_TRUE(summary.doubts[0].allFinite() && summary.noises[1].allFinite());
      }
    }
  }
}

TEST(Gibbs, RefusesATermThatDoesNotMatchItsMarkets) {
  const SampledMarket market(low_rank_matrix(9, 7, 2), 30);
  EXPECT_THROW(run_sampler(1, {market.with_rank(2)}, {shared_lines(0, 8, 1)}),
               std::invalid_argument);
}

TEST(Gibbs, CanBeInterrupted) {
  Context context(kThreads, interrupt_at(5));
  const SampledMarket market(low_rank_matrix(60, 50, 3), 1500);
  EXPECT_THROW(gibbs::sample(context, {market.with_rank(3)}, {}, {.sweeps = 9}, 0), Interrupted);
}

}  // namespace malocate
