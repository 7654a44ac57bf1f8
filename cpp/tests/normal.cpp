#include "normal/normal.hpp"

#include "tests/support.hpp"

namespace malocate {

TEST(Normal, FillsTheGapsOfALowRankTableAlikeOnAnyThreadCount) {
  const RowMatrix<double> truth = low_rank_matrix(2501, 19, 3);
  RowMatrix<double> table = (random_matrix(2501, 19).array() > 0.6).select(NAN, truth);
  const auto fill = [&](int threads) {
    Context context(threads);
    const auto fitted = normal::fit(context, table, Vector<double>::Constant(19, 1e-6));
    return normal::expect(context, table, fitted);
  };
  EXPECT_LT((fill(kThreads) - truth).norm(), 0.02 * truth.norm());

  table.row(7).setConstant(NAN);
  table.col(3).setConstant(NAN);
  EXPECT_EQ(distance(fill(kThreads), fill(1)), 0);
}

}  // namespace malocate
