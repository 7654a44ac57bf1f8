// A QR factorisation, then one-sided Jacobi on its small triangle.
#include <cmath>
#include <limits>

#include "linalg/columns.hpp"
#include "linalg/epsilon.hpp"
#include "linalg/orthonormalize.hpp"

namespace malocate {
namespace {

// Convergence is quadratic: even columns that are far from orthogonal take about ten.
constexpr int kMaxSweeps = 40;

// Rotates the columns of `a` until no inner product is worth more than `negligible` to a singular
// value, and returns the rotation. One Gram product finds the pairs that need a visit.
Matrix<double> rotate_apart(Context& context, Matrix<double>& a, double negligible) {
  const Index size = a.cols();
  Matrix<double> rotation = Matrix<double>::Identity(size, size);
  bool rotated = true;
  for (int sweep = 0; rotated && sweep < kMaxSweeps; ++sweep) {
    rotated = false;
    const Matrix<double> products = gram<double>(context, a);
    Vector<double> squares = products.diagonal();
    const auto matters = [&](double inner, Index i, Index j) {
      return inner * inner > negligible * negligible * std::max(squares[i], squares[j]);
    };
    for (Index i = 0; i < size; ++i) {
      if (size > kLongRunningSize) context.checkpoint();
      for (Index j = i + 1; j < size; ++j) {
        if (!matters(products(j, i), i, j)) continue;
        const double inner = a.col(i).dot(a.col(j)), half = (squares[i] - squares[j]) / 2;
        if (!matters(inner, i, j)) continue;
        const double tangent =
            inner / (half + std::copysign(std::sqrt(half * half + inner * inner), half));
        const double cosine = 1 / std::sqrt(1 + tangent * tangent);
        rotate(a.col(i), a.col(j), cosine, cosine * tangent);
        rotate(rotation.col(i), rotation.col(j), cosine, cosine * tangent);
        squares[i] += tangent * inner;
        squares[j] -= tangent * inner;
        rotated = true;
      }
    }
  }
  // The cosine of a tiny angle rounds to 1, which lengthens columns a little each time.
  rotation.colwise().normalize();
  return rotation;
}

}  // namespace

template <class Scalar>
ThinSvd<Scalar> thin_svd(Context& context, View<Scalar> block) {
  const Index size = block.cols;
  const auto [triangle, last_step] =
      almost_orthonormalize<Scalar>(context, block.block(0, 0, block.rows, 0), block);
  Matrix<double> columns = triangle.template cast<double>();
  const double scale = std::max(columns.cwiseAbs().maxCoeff(), std::numeric_limits<double>::min());
  columns /= scale;
  const Matrix<double> rotation = rotate_apart(context, columns, 2 * kEpsilon<Scalar>);

  const Vector<double> norms = columns.colwise().norm();
  const Order order = descending(norms);
  ThinSvd<Scalar> svd{Vector<Scalar>(size), Matrix<Scalar>(size, size)};
  Matrix<double> left(size, size);
  for (Index j = 0; j < size; ++j) {
    svd.values[j] = static_cast<Scalar>(scale * norms[order[j]]);
    svd.right.col(j) = rotation.col(order[j]).template cast<Scalar>();
    left.col(j) = columns.col(order[j]);
  }
  orthonormalize<double>(context, left);
  const Matrix<Scalar> rounded = left.template cast<Scalar>();
  multiply_in_place<Scalar>(context, block, product<Scalar>(context, last_step, rounded));
  return svd;
}

template ThinSvd<float> thin_svd(Context&, View<float>);
template ThinSvd<double> thin_svd(Context&, View<double>);

}  // namespace malocate
