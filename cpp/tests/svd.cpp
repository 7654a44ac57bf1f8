#include "svd/randomized_svd.hpp"
#include "svd/tiled_normal.hpp"
#include "tests/support.hpp"

namespace malocate {
namespace {

template <class Scalar>
void expect_singular_triplets(Operator<Scalar>& matrix, const Matrix<double>& dense, Index count) {
  Context context(kThreads);
  const auto svd = randomized_svd(context, matrix, {.count = count, .tol = 1e-6});
  const Matrix<double> left = svd.left.template cast<double>();
  const Matrix<double> right = svd.right.template cast<double>();
  const Vector<double> values = svd.values.template cast<double>();
  EXPECT_TRUE(svd.converged);
  EXPECT_LT(distance_from_orthonormal(left), 1e-4);
  EXPECT_LT(distance_from_orthonormal(right), 1e-4);
  EXPECT_LT(distance(plain_product(dense, right), left * values.asDiagonal()), 1e-3 * values[0]);
  EXPECT_LT(distance(plain_product(dense.transpose(), left), right * values.asDiagonal()),
            1e-3 * values[0]);
}

template <class Scalar>
void expect_dense_triplets(Index rows, Index cols, Index count) {
  const Matrix<double> dense = low_rank_matrix(rows, cols, 5) + 0.1 * random_matrix(rows, cols);
  const Matrix<Scalar> by_columns = dense.cast<Scalar>();
  const RowMatrix<Scalar> by_rows = by_columns;
  expect_singular_triplets(*dense_operator<Scalar>(by_columns), dense, count);
  expect_singular_triplets(*dense_operator<Scalar>(by_rows), dense, count);
}

// The first rows are the longest, and repeat some of their columns.
struct SkewedRows {
  SkewedRows(Index rows, Index cols) : dense(Matrix<double>::Zero(rows, cols)) {
    Random random(0);
    for (Index row = 0; row < rows; ++row) {
      for (Index entry = 0; entry < 8 * cols / (row + 1) + row % 40; ++entry) {
        indices.push_back(random.bits() % cols);
        values.push_back(random.uniform());
        dense(row, indices.back()) += values.back();
      }
      starts.push_back(values.size());
    }
  }
  Compressed<double, std::int32_t> matrix() const {
    return {dense.rows(), dense.cols(), true, starts, indices, values};
  }
  Compressed<double, std::int32_t> transposed() const {
    return {dense.cols(), dense.rows(), false, starts, indices, values};
  }

  Matrix<double> dense;
  std::vector<std::int32_t> starts{0}, indices;
  std::vector<double> values;
};

}  // namespace

TEST(Svd, FindsTripletsOfDenseMatricesOfAnyShapeAndOrder) {
  for (const auto& [rows, cols, count] :
       {std::tuple{1, 1, 1}, {1, 9, 1}, {35, 33, 33}, {3001, 67, 9}, {701, 903, 7}}) {
    expect_dense_triplets<float>(rows, cols, count);
    expect_dense_triplets<double>(rows, cols, count);
  }
}

TEST(Svd, FindsTripletsOfSparsePlusLowRankMatrices) {
  for (const auto& [rows, cols] : {std::pair{19, 23}, {2501, 1003}, {903, 2001}}) {
    const SkewedRows sparse(rows, cols);
    expect_singular_triplets(*sparse_operator(sparse.matrix()), sparse.dense, 17);
    expect_singular_triplets(*sparse_operator(sparse.transposed()), sparse.dense.transpose(), 3);
    const RowMatrix<double> left = random_matrix(rows, 3, 1), right = random_matrix(cols, 3, 2);
    expect_singular_triplets(*sparse_operator<double>(sparse.matrix(), left, right),
                             sparse.dense + plain_product(left, right.transpose()), 5);
  }
}

// The products are compared with two exact ones, relative to the largest entry.
void expect_normal_products(Normal<float>& normal, const Matrix<double>& tall, double accuracy) {
  Context context(kThreads);
  for (const Index width : {1, 16, 37}) {
    const RowMatrix<float> x = random_matrix<float>(tall.cols(), width);
    RowMatrix<float> out(tall.cols(), width);
    normal.apply_normal(context, x, out);
    const auto expected = plain_product(tall.transpose(), plain_product(tall, x.cast<double>()));
    EXPECT_LT(distance(out.cast<double>(), expected), accuracy * expected.cwiseAbs().maxCoeff());
  }
}

TEST(Svd, TiledProductsMatchDenseOnes) {
  Context context(kThreads);
  for (const auto& [rows, cols] : {std::pair{1601, 1025}, {1025, 1537}}) {
    const SkewedRows sparse(rows, cols);
    const Matrix<double> tall = rows > cols ? sparse.dense : sparse.dense.transpose();
    for (const auto& compressed : {sparse.matrix(), sparse.transposed()}) {
      const auto normal = tiled_normal(context, compressed);
      ASSERT_TRUE(normal);
      expect_normal_products(*normal, tall, 1e-5);
    }
  }
}

// Entries of equal size bring the integer sums closest to overflow.
TEST(Svd, IntegerProductsMatchDenseOnes) {
  if (!QuantizedMatrix::is_supported()) GTEST_SKIP();
  Context context(kThreads);
  for (const Matrix<double>& tall :
       {random_matrix(2101, 259), Matrix<double>::Ones(300, 257).eval()}) {
    const RowMatrix<double> by_rows = tall;
    expect_normal_products(*dense_operator<double>(by_rows)->quantized(), tall, 1e-3);
    const Matrix<float> formed = dense_operator<double>(tall)->quantized()->form(context);
    const auto expected = plain_product(tall.transpose(), tall);
    EXPECT_LT(distance(formed.cast<double>(), expected), 1e-3 * expected.maxCoeff());
  }
}

TEST(Svd, RefusesASparseIndexOutsideTheShape) {
  SkewedRows sparse(19, 23);
  sparse.indices.back() = 23;
  Context context;
  EXPECT_THROW(randomized_svd(context, *sparse_operator(sparse.matrix()), {}),
               std::invalid_argument);
}

TEST(Svd, CanBeInterrupted) {
  Context context(kThreads, interrupt_at(1));
  const auto dense = random_matrix(700, 600);
  EXPECT_THROW(randomized_svd(context, *dense_operator<double>(dense), {}), Interrupted);
}

}  // namespace malocate
