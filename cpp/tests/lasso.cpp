#include "lasso/solver.hpp"
#include "tests/support.hpp"

namespace malocate {
namespace {

Matrix<double> dense_solution(const lasso::Solution& solution) {
  return plain_product(solution.factors.left, solution.factors.right.transpose());
}

lasso::Solution solve_lasso(int threads, const Sample& sample, const lasso::Settings& settings) {
  Context context(threads);
  return lasso::solve(context, sample, settings);
}

}  // namespace

TEST(Lasso, RecoversALowRankMatrixAlikeOnAnyThreadCount) {
  const auto truth = low_rank_matrix(701, 303, 3);
  const auto sample = draw_sample(truth, 70'000, 0.05);
  const lasso::Settings settings{.penalty = 0.1, .tol = 1e-3};
  const auto solution = solve_lasso(kThreads, sample, settings);
  EXPECT_TRUE(solution.converged);
  EXPECT_LT((dense_solution(solution) - truth).norm(), 0.1 * truth.norm());
  EXPECT_EQ(solution.objective, solve_lasso(1, sample, settings).objective);
}

TEST(Lasso, KeepsEveryEntryInTheBox) {
  const auto sample = draw_sample(low_rank_matrix(23, 17, 2), 300, 0.1);
  const auto solution = solve_lasso(kThreads, sample, {.penalty = 0.2, .max_abs = 0.4});
  EXPECT_TRUE(solution.converged);
  EXPECT_NEAR(dense_solution(solution).cwiseAbs().maxCoeff(), 0.4, 1e-9);
}

TEST(Lasso, ConvergesOnThinShapesFromColdAndWarmStarts) {
  Context context(kThreads);
  for (const auto& [rows, cols] : {std::pair{1, 1}, {1, 40}, {33, 2}, {18, 19}}) {
    const auto sample = draw_sample(low_rank_matrix(rows, cols, 2), 8 * rows * cols, 0.1);
    for (const auto loss : {lasso::Loss::kNorm, lasso::Loss::kHalfSquares}) {
      const lasso::Settings settings{.loss = loss, .penalty = 0.2};
      const auto cold = lasso::solve(context, sample, settings);
      const auto warm = lasso::solve(context, sample, settings, cold.factors);
      EXPECT_TRUE(cold.converged && warm.converged);
      EXPECT_NEAR(warm.objective, cold.objective, 2 * settings.tol * cold.objective);
    }
  }
}

TEST(Lasso, CanBeInterrupted) {
  Context context(kThreads, interrupt_at(2));
  const auto sample = draw_sample(low_rank_matrix(60, 50, 3), 1500, 0.1);
  EXPECT_THROW(lasso::solve(context, sample, {.penalty = 0.1}), Interrupted);
}

}  // namespace malocate
