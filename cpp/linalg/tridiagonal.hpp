#pragma once

#include "linalg/dense.hpp"

namespace malocate {

// Every eigenvalue of a symmetric tridiagonal matrix whose norm is near 1, and the vectors of the
// `leading` largest. off_diagonal[i] joins rows i and i + 1.
Eigensystem<double> tridiagonal_eigen(Context& context, Vector<double> diagonal,
                                      const Vector<double>& off_diagonal, Index leading);

}  // namespace malocate
