#pragma once

#include <optional>

#include "linalg/dense.hpp"

namespace malocate {

// Smaller matrices are not worth waking a thread for.
inline constexpr Index kThreadedSize = 256;

// Every eigenvalue of a symmetric tridiagonal matrix whose norm is near 1, and the vectors of the
// `leading` largest. off_diagonal[i] joins rows i and i + 1.
Eigensystem<double> tridiagonal_eigen(Context& context, Vector<double> diagonal,
                                      const Vector<double>& off_diagonal, Index leading);

// The `count` largest eigenvalues and their vectors, by bisection and inverse iteration, with
// residuals of at most `accuracy` times the norm. Empty if a cluster defeats the method.
std::optional<Eigensystem<double>> tridiagonal_leading(Context& context,
                                                       const Vector<double>& diagonal,
                                                       const Vector<double>& off_diagonal,
                                                       Index count, double accuracy);

}  // namespace malocate
