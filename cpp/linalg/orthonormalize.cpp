// Cholesky QR, repeated until a pass finds the columns well conditioned. All the work on the long
// side is matrix products.
#include "linalg/orthonormalize.hpp"

#include <cmath>
#include <limits>

#include "core/random.hpp"
#include "linalg/epsilon.hpp"

namespace malocate {
namespace {

// A pass gains half of the digits, so finite input needs a few at most.
constexpr int kMaxPasses = 12;

// A pass that magnifies squared lengths by no more than this leaves only rounding behind.
constexpr double kHarmlessGrowth = 8;

template <class Scalar>
void randomize(View<Scalar> block, Index col, Random& random) {
  for (Index row = 0; row < block.rows; ++row) block(row, col) = random.uniform() - 0.5;
}

struct Pass {
  Matrix<double> factor, inverse;  // upper triangular
  double growth = 0;
};

// Gram-Schmidt in the inner product `products`. A column whose remainder drowns in rounding is only
// magnified, for the next pass to judge, and no later column is projected on it.
template <class Scalar>
Pass factorize(Context& context, const Matrix<Scalar>& products) {
  const Index size = products.rows();
  const Vector<double> squares = products.diagonal().template cast<double>();
  Pass pass{Matrix<double>::Zero(size, size), Matrix<double>::Zero(size, size)};
  Vector<double> column(size), trusted(size);
  for (Index j = 0; j < size; ++j) {
    if (j > kLongRunningSize) context.checkpoint();
    auto along = pass.factor.col(j), recipe = pass.inverse.col(j);
    column = products.col(j).template cast<double>();
    recipe[j] = 1;
    for (Index i = 0; i < j; ++i) {
      const auto earlier = pass.inverse.col(i).head(i + 1);
      along[i] = trusted[i] * earlier.dot(column.head(i + 1));
      recipe.head(i + 1) -= along[i] * earlier;
    }
    const double remainder = squares[j] - along.squaredNorm();
    const double spread = recipe.cwiseAbs2().dot(squares);
    const double rounding = 32 * kEpsilon<Scalar> * spread;
    trusted[j] = remainder > rounding;
    along[j] = std::sqrt(std::max(remainder, rounding));
    recipe /= along[j];
    pass.growth = std::max(pass.growth, spread / (along[j] * along[j]));
  }
  return pass;
}

}  // namespace

template <class Scalar>
AlmostOrthonormal<Scalar> almost_orthonormalize(Context& context, View<const Scalar> basis,
                                                View<Scalar> block) {
  constexpr double kUnderflow = std::numeric_limits<Scalar>::min() / kEpsilon<Scalar>;
  const Index known = basis.cols, size = block.cols;
  Matrix<Scalar> result = Matrix<Scalar>::Zero(known + size, size);
  Matrix<Scalar> factor = Matrix<Scalar>::Identity(size, size);
  Matrix<Scalar> inverse = factor;
  RowMatrix<Scalar> overlap(known, size);
  Random random(known, size);
  for (int count = 0; count < kMaxPasses && size > 0; ++count) {
    multiply<Scalar>(context, basis.transposed(), block, overlap);
    if (known > 0) multiply<Scalar>(context, basis, overlap, block, -1, 1);
    multiply<Scalar>(context, overlap, factor, result.topRows(known), 1, 1);
    const Matrix<Scalar> products = gram<Scalar>(context, block);

    bool settled = true, replaced = false;
    for (Index j = 0; j < size; ++j) {
      // What is left of the original column, against what has been taken out of it.
      const double left = std::sqrt(products(j, j)) * factor(j, j);
      const double taken = result.col(j).head(known).norm() + factor.col(j).head(j).norm();
      if (products(j, j) < kUnderflow || (left > 0 && left < kEpsilon<Scalar> / 16 * taken)) {
        randomize(block, j, random);
        factor.row(j).setZero();
        replaced = true;
      }
      settled &= overlap.col(j).squaredNorm() <= products(j, j);
    }
    if (replaced) continue;
    const Pass pass = factorize(context, products);
    factor = product<Scalar>(context, pass.factor.template cast<Scalar>().eval(), factor);
    inverse = pass.inverse.template cast<Scalar>();
    if (settled && pass.growth <= kHarmlessGrowth) break;
    multiply_in_place<Scalar>(context, block, inverse);
    inverse.setIdentity();
  }
  result.bottomRows(size) = factor;
  return {std::move(result), std::move(inverse)};
}

template <class Scalar>
Matrix<Scalar> orthonormalize(Context& context, View<const Scalar> basis, View<Scalar> block) {
  const auto [coefficients, last_step] = almost_orthonormalize(context, basis, block);
  multiply_in_place<Scalar>(context, block, last_step);
  return coefficients;
}

template <class Scalar>
Matrix<Scalar> orthonormalize(Context& context, View<Scalar> block) {
  return orthonormalize<Scalar>(context, block.block(0, 0, block.rows, 0), block);
}

template AlmostOrthonormal<float> almost_orthonormalize(Context&, View<const float>, View<float>);
template AlmostOrthonormal<double> almost_orthonormalize(Context&, View<const double>,
                                                         View<double>);
template Matrix<float> orthonormalize(Context&, View<float>);
template Matrix<double> orthonormalize(Context&, View<double>);
template Matrix<float> orthonormalize(Context&, View<const float>, View<float>);
template Matrix<double> orthonormalize(Context&, View<const double>, View<double>);

}  // namespace malocate
