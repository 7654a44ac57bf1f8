#include <numeric>

#include "field/kriging.hpp"
#include "tests/support.hpp"

namespace malocate {
namespace {

// Every `stride`-th cell of a table on an even grid is known, and all of them are asked for.
field::Kriged krige_table(int threads, const Matrix<double>& truth, Index stride,
                          const field::Kernel& kernel) {
  std::vector<std::int64_t> starts{0}, known_cols, rows, cols;
  std::vector<float> values;
  for (Index row = 0; row < truth.rows(); ++row) {
    for (Index col = 0; col < truth.cols(); ++col) {
      if (std::ssize(rows) % stride == 0) {
        known_cols.push_back(col);
        values.push_back(truth(row, col));
      }
      rows.push_back(row);
      cols.push_back(col);
    }
    starts.push_back(values.size());
  }
  std::vector<double> down(truth.rows()), across(truth.cols());
  std::iota(down.begin(), down.end(), 0);
  std::iota(across.begin(), across.end(), 0);
  const std::vector<float> weights(values.size(), 1);
  const field::Known known{
      starts, known_cols, {values.data(), std::ssize(values), 1}, {down, across}, weights};
  Context context(threads);
  return field::krige(context, known, kernel, rows, cols);
}

}  // namespace

TEST(Field, InterpolatesASmoothSurfaceAlikeOnAnyThreadCount) {
  const Matrix<double> truth = Matrix<double>::NullaryExpr(
      53, 47, [](Index row, Index col) { return std::sin(row / 9.0) * std::cos(col / 7.0); });
  const field::Kernel kernel{{15, 15}, 1, 1e-3f};
  const auto kriged = krige_table(kThreads, truth, 5, kernel);
  EXPECT_LT(distance(kriged.means.reshaped(47, 53).transpose(), truth), 0.1);
  EXPECT_EQ(distance(kriged.means, krige_table(1, truth, 5, kernel).means), 0);
}

// One known value v gives the mean c·v / (1 + nugget) where the covariance is c.
TEST(Field, FollowsTheKernelAroundASingleCell) {
  for (const double row_reach : {0.0, 2.0}) {
    const auto kriged =
        krige_table(kThreads, Matrix<double>::Ones(3, 19), 1000, {{row_reach, 4}, 0.5f, 0.25f});
    for (Index cell = 0; cell < 3 * 19; ++cell) {
      const double apart = std::hypot(cell / 19 / 2.0, cell % 19 / 4.0);
      const double covariance =
          row_reach == 0 && cell >= 19 ? 0 : (1 + apart / 2) * std::exp(-apart);
      EXPECT_NEAR(kriged.means(cell, 0), covariance / 1.25, 1e-3);
      EXPECT_NEAR(kriged.doubts[cell], 1 - covariance * covariance / 1.25, 1e-3);
    }
  }
}

// The known cell keeps its spike, which its neighbours take for noise.
TEST(Field, ASpikeBelongsToItsCellAlone) {
  const auto kriged =
      krige_table(kThreads, Matrix<double>::Ones(1, 3), 1000, {{0, 1}, 0, 1.0f, 1, 2.0f});
  EXPECT_NEAR(kriged.means(0, 0), 3.0 / 4, 1e-3);
  EXPECT_NEAR(kriged.means(1, 0), std::exp(-1.0) / 4, 1e-3);
  EXPECT_NEAR(kriged.doubts[0], 3 - 9.0 / 4, 1e-3);
}

}  // namespace malocate
