#include <Eigen/Eigenvalues>

#include "linalg/dense.hpp"

namespace malocate {

template <class Scalar>
Eigensystem<Scalar> symmetric_eigen(const Matrix<Scalar>& matrix) {
  if (matrix.size() == 0) return {};
  const Eigen::SelfAdjointEigenSolver<Matrix<double>> solver(matrix.template cast<double>());
  return {solver.eigenvalues().reverse().template cast<Scalar>(),
          solver.eigenvectors().rowwise().reverse().template cast<Scalar>()};
}

template Eigensystem<float> symmetric_eigen(const Matrix<float>&);
template Eigensystem<double> symmetric_eigen(const Matrix<double>&);

}  // namespace malocate
