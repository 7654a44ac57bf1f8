#pragma once

#include <limits>

namespace malocate {

template <class Scalar>
inline constexpr double kEpsilon = std::numeric_limits<Scalar>::epsilon();

}  // namespace malocate
