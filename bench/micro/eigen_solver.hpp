#pragma once

namespace malocate::micro {

// Runs Eigen's SelfAdjointEigenSolver on a square matrix, and returns an entry of a vector.
template <class Scalar>
Scalar solve_with_eigen(const Scalar* matrix, long size);

}  // namespace malocate::micro
