#include "linalg/dense.hpp"
#include "tests/support.hpp"

namespace malocate {

template <class Scalar>
struct Linalg : testing::Test {
  static constexpr double kRounding = 2000 * std::numeric_limits<Scalar>::epsilon();
  static Matrix<double> widen(const Matrix<Scalar>& matrix) {
    return matrix.template cast<double>();
  }
  Context context{kThreads};
};

using Scalars = testing::Types<float, double>;
TYPED_TEST_SUITE(Linalg, Scalars);

// The sizes straddle the edges of vector registers and of tiles, where reads could overrun.
TYPED_TEST(Linalg, MultipliesRaggedShapesInEitherOrder) {
  using Scalar = TypeParam;
  for (const Index rows : {1, 7, 33, 401}) {
    for (const Index depth : {1, 17, 530}) {
      for (const Index cols : {1, 5, 16, 67}) {
        const auto a = random_matrix<Scalar>(rows, depth, 1);
        const auto b = random_matrix<Scalar>(depth, cols, 2);
        const RowMatrix<Scalar> a_by_rows = a, b_by_rows = b;
        const auto expected = plain_product(this->widen(a), this->widen(b));
        Matrix<Scalar> out(rows, cols);
        multiply<Scalar>(this->context, a, b_by_rows, out);
        EXPECT_LT(distance(this->widen(out), expected), this->kRounding);
        RowMatrix<Scalar> sum = out;
        multiply<Scalar>(this->context, a_by_rows, b, sum, 2, -1);
        EXPECT_LT(distance(this->widen(sum), expected), this->kRounding);
      }
    }
  }
}

TYPED_TEST(Linalg, GramIsTheProductWithTheTranspose) {
  for (const Index cols : {1, 19, 70}) {
    const auto a = random_matrix<TypeParam>(1501, cols);
    const auto expected = plain_product(this->widen(a).transpose(), this->widen(a));
    EXPECT_LT(distance(this->widen(gram<TypeParam>(this->context, a)), expected),
              10 * this->kRounding);
  }
}

TYPED_TEST(Linalg, OrthonormalizesDependentColumns) {
  for (const Index rows : {21, 3001}) {
    auto block = random_matrix<TypeParam>(rows, 21);
    block.col(4) = block.col(2);
    block.col(9).setZero();
    const auto original = this->widen(block);
    const auto factor = orthonormalize<TypeParam>(this->context, block);
    EXPECT_LT(distance_from_orthonormal(this->widen(block)), this->kRounding);
    EXPECT_LT(distance(plain_product(this->widen(block), this->widen(factor)), original),
              this->kRounding);
  }
}

TYPED_TEST(Linalg, FindsEigenvectorsOfFullAndDeficientRank) {
  for (const Index side : {1, 2, 31, 150}) {
    for (const Index rank : {Index{0}, Index{2}, side}) {
      const auto factor = random_matrix(side, rank);
      const Matrix<TypeParam> matrix =
          (plain_product(factor, factor.transpose()) / side).template cast<TypeParam>();
      const auto system = symmetric_eigen(this->context, matrix, side);
      const auto vectors = this->widen(system.vectors);
      const Vector<double> values = system.values.template cast<double>();
      EXPECT_LT(distance_from_orthonormal(vectors), this->kRounding);
      EXPECT_LT(
          distance(plain_product(this->widen(matrix), vectors), vectors * values.asDiagonal()),
          this->kRounding);
    }
  }
}

}  // namespace malocate
