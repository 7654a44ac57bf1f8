#pragma once

#include "linalg/dense.hpp"

namespace malocate {

template <class Scalar>
struct AlmostOrthonormal {
  Matrix<Scalar> coefficients;  // what orthonormalize returns
  Matrix<Scalar> last_step;     // Q = block·last_step
};

// orthonormalize without its last product, for a caller that can merge it with one of its own.
template <class Scalar>
AlmostOrthonormal<Scalar> almost_orthonormalize(Context& context, View<const Scalar> basis,
                                                View<Scalar> block);

}  // namespace malocate
