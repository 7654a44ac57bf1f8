#include "bayes/fit.hpp"
#include "bayes/regress_rows.hpp"
#include "bayes/survey.hpp"
#include "tests/support.hpp"

namespace malocate {
namespace {

Matrix<double> fit_dense(int threads, const Sample& sample, const bayes::Assumptions& assumptions,
                         const std::optional<bayes::Start>& start = {}) {
  Context context(threads);
  const auto estimate = bayes::fit(context, sample, assumptions, start, 0);
  const auto& [left, right] = estimate.factors;
  return plain_product(left, right.transpose()).array() + estimate.offset;
}

}  // namespace

TEST(Bayes, RecoversALowRankMatrixAlikeOnAnyThreadCount) {
  for (const Index rank : {3, 19}) {
    const auto truth = low_rank_matrix(701, 303, rank);
    const auto sample = draw_sample(truth, 90'000, 0.05);
    const auto estimate = fit_dense(kThreads, sample, {});
    EXPECT_LT((estimate - truth).norm(), 0.05 * truth.norm());
    EXPECT_EQ(distance(estimate, fit_dense(1, sample, {})), 0);
  }
}

TEST(Bayes, FitsUnderOtherAssumptionsAndFromAWarmStart) {
  const auto truth = low_rank_matrix(67, 45, 2);
  const auto sample = draw_sample(truth, 2000, 0.05);
  const bayes::Start start{{random_matrix(67, 2, 1), random_matrix(2, 45, 2).transpose()}, 0, 0.01};
  for (const auto& estimate :
       {fit_dense(kThreads, sample, {.caution = 0.5}), fit_dense(kThreads, sample, {}, start)}) {
    EXPECT_LT((estimate - truth).norm(), 0.1 * truth.norm());
  }
}

TEST(Bayes, StaysFiniteOnThinShapesAndEmptyRows) {
  for (const auto& [rows, cols] : {std::pair{1, 1}, {1, 40}, {33, 2}, {17, 300}}) {
    for (const Index size : {1, 2, 50}) {
      const auto sample = draw_sample(low_rank_matrix(rows, cols, 2), size, 0.1);
      EXPECT_TRUE(fit_dense(kThreads, sample, {}).allFinite());
    }
  }
}

TEST(Bayes, TellsBlocksAndBandsFromARandomPattern) {
  Context context(kThreads);
  const auto links_of = [&](const auto& is_seen) {
    Sample sample{131, 131};  // whose last row and column stay empty
    for (Index cell = 0; cell < 130 * 130; ++cell) {
      if (is_seen(cell / 130, cell % 130)) sample.add(cell / 130, cell % 130, cell % 7);
    }
    return bayes::find_links(context, bayes::lay_out(context, sample));
  };
  const auto blocks = links_of([](Index row, Index col) { return row % 2 == col % 2; }).blocks;
  ASSERT_EQ(blocks[0].size(), 131);
  EXPECT_TRUE(blocks[0][0] == blocks[1][2] && blocks[0][0] != blocks[1][1] && blocks[0][130] == -1);

  const auto places =
      links_of([](Index row, Index col) { return std::abs(row - col) < 20; }).places;
  ASSERT_EQ(places[0].size(), 131);
  EXPECT_LT(places[0][0] * places[0][129], 0);

  const auto none =
      links_of([](Index row, Index col) { return mix_bits(row << 8 | col) % 3 == 0; });
  EXPECT_EQ(none.blocks[0].size() + none.places[0].size(), 0);
}

TEST(Bayes, SurveysLevelsAndTheScalesOfLines) {
  const auto ratings = draw_sample(random_matrix(40, 30).array().round(), 3000, 0);
  const auto few = bayes::survey(ratings, 3);
  EXPECT_TRUE(few.are_whole);
  EXPECT_EQ(few.levels, std::vector<double>({-1, 0, 1}));
  EXPECT_EQ(few.highest_count, std::ranges::count(ratings.values, 1));
  EXPECT_TRUE(bayes::survey(ratings, 2).levels.empty());

  Matrix<double> table = random_matrix(200, 30);
  table.col(7) *= 100;
  const auto uneven = bayes::survey(draw_sample(table, 6000, 0), 3);
  EXPECT_FALSE(uneven.are_whole);
  EXPECT_NEAR(uneven.scale_ratios[1], 100, 40);
  EXPECT_EQ(bayes::survey(draw_sample(table, 1, 0), 0).deviation, 0);
}

// The posterior mean z solves z = Σ design_j·(value − design_j·z).
TEST(Bayes, RegressedRowsSolveTheirNormalEquations) {
  Context context(kThreads);
  const RowMatrix<double> design = random_matrix(40, 5);
  const auto sample = draw_sample(random_matrix(3001, 40), 20'000, 0);
  const auto rows = bayes::regress_rows(context, sample, design, Matrix<double>::Identity(5, 5));
  // Without doubts to find, rows with fewer than five cells take another route.
  const auto quick = bayes::regress_rows(context, sample, design, Matrix<double>::Zero(5, 5));
  EXPECT_LT(distance(quick.means, rows.means), 1e-9);
  Matrix<double> pull = Matrix<double>::Zero(3001, 5);
  for (std::size_t i = 0; i < sample.rows.size(); ++i) {
    const auto loadings = design.row(sample.cols[i]);
    pull.row(sample.rows[i]) +=
        loadings * (sample.values[i] - loadings.dot(rows.means.row(sample.rows[i])));
  }
  EXPECT_LT(distance(pull, rows.means), 1e-9);
}

TEST(Bayes, CanBeInterrupted) {
  Context context(kThreads, interrupt_at(2));
  const auto sample = draw_sample(low_rank_matrix(60, 50, 3), 1500, 0.1);
  EXPECT_THROW(bayes::fit(context, sample, {}, {}, 0), Interrupted);
}

}  // namespace malocate
