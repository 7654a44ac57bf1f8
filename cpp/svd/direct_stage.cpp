#include "svd/stage.hpp"

namespace malocate {

template <class Scalar>
Stage<Scalar> direct_stage(Context& context, Normal<Scalar>& normal,
                           const StageInput<Scalar>& input) {
  const Index size = normal.size(), free = size - input.found.cols;
  RowMatrix<Scalar> complement;
  Matrix<Scalar> projected;
  if (free == size) {
    projected = normal.form(context);
    if (!is_in_range<Scalar>(projected.trace())) return {{Outcome::kOutOfRange, 0}, {}, {}};
  } else {
    complement = random_block<Scalar>(input.random, size, free);
    orthonormalize<Scalar>(context, input.found, complement);
    RowMatrix<Scalar> image(size, free);
    normal.apply_normal(context, complement, image);
    projected = product<Scalar>(context, complement.transpose(), image);
  }
  context.checkpoint();

  const Index leading = std::min(free, values_to_judge(input.goal));
  const Eigensystem<Scalar> system = leading_eigen(context, projected, leading);
  RitzValues ritz{
      system.values.template cast<double>(), Vector<double>::Zero(leading), {}, free, free};
  const double top = std::max(ritz.values[0], 0.0);
  const double noise =
      2 * kEpsilon<Scalar> * std::sqrt(std::max(input.goal.largest, top)) * std::sqrt(top);
  ritz.noise.setConstant(leading, input.forming_noise + noise);
  add_graininess(normal.graininess(), ritz.values, ritz);
  const Verdict verdict = judge(input.goal, ritz);
  const auto kept = system.vectors.leftCols(verdict.accepted + verdict.guards);
  if (free == size) return {verdict, std::move(ritz), kept};
  return {verdict, std::move(ritz), product<Scalar>(context, complement, kept)};
}

template Stage<float> direct_stage(Context&, Normal<float>&, const StageInput<float>&);
template Stage<double> direct_stage(Context&, Normal<double>&, const StageInput<double>&);

}  // namespace malocate
