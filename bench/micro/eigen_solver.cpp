#include "eigen_solver.hpp"

#include <Eigen/Eigenvalues>

namespace malocate::micro {

template <class Scalar>
Scalar solve_with_eigen(const Scalar* matrix, long size) {
  using Square = Eigen::MatrixX<Scalar>;
  return Eigen::SelfAdjointEigenSolver<Square>(Square::Map(matrix, size, size)).eigenvectors()(0);
}

template float solve_with_eigen(const float*, long);
template double solve_with_eigen(const double*, long);

}  // namespace malocate::micro
