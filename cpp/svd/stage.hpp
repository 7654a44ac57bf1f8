// One stage of the SVD: the leading eigenvectors of the normal matrix that are orthogonal to those
// already found, as far as one precision and one block width can resolve them.
#pragma once

#include "core/random.hpp"
#include "linalg/epsilon.hpp"
#include "svd/operator.hpp"
#include "svd/stopping.hpp"

namespace malocate {

template <class Scalar>
struct StageInput {
  Goal goal;
  View<const Scalar> found;  // orthonormal
  View<const Scalar> start;
  Index block;
  Index max_steps;
  // The rounding in a formed normal matrix, which no deflation removes: ‖error·v‖ for a unit v.
  double forming_noise;
  Random& random;
};

template <class Scalar>
struct Stage {
  Verdict verdict;
  RitzValues ritz;
  // The accepted vectors and their guards; all that were asked for if the stage is unfinished.
  RowMatrix<Scalar> vectors;
};

// Block Lanczos with full reorthogonalisation and thick restarts.
template <class Scalar>
Stage<Scalar> lanczos_stage(Context& context, Normal<Scalar>& normal,
                            const StageInput<Scalar>& input);

// A full eigendecomposition, for when the Krylov space would fill most of what is left.
template <class Scalar>
Stage<Scalar> direct_stage(Context& context, Normal<Scalar>& normal,
                           const StageInput<Scalar>& input);

// Whether a product with unit vectors that has this largest entry is safe from overflow and
// underflow. NaN is not. The stopping rule squares such entries again, in double precision.
template <class Scalar>
bool is_in_range(double largest) {
  constexpr bool kSingle = std::is_same_v<Scalar, float>;
  return largest >= (kSingle ? 1e-16 : 1e-100) && largest <= (kSingle ? 1e26 : 1e100);
}

template <class Scalar>
RowMatrix<Scalar> random_block(Random& random, Index rows, Index cols) {
  RowMatrix<Scalar> block(rows, cols);
  for (Index i = 0; i < block.size(); ++i) block.data()[i] = random.uniform() - 0.5;
  return block;
}

}  // namespace malocate
