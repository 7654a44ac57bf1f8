// What is kept of one market's draws. Their factors turn and change sign from one to the next, so
// everything is taken from their products.
#pragma once

#include "gibbs/chain.hpp"

namespace malocate::gibbs {

class Tally {
 public:
  // The lines of the side `drawn_last` enter the mean by their conditional means.
  Tally(const Chain& chain, int drawn_last, Variates& variates);

  void add_to_mean(Context& context, const Chain& chain);
  void add_to_variances(Context& context, const Chain& chain);
  void keep_draw(const Chain& chain);

  Summary summary(Context& context, const Chain& chain);

 private:
  // Sums over draws of each line's products with a few fixed vectors, less the first draw's.
  struct Probes {
    Matrix<float> vectors, first;
    Eigen::ArrayXXf sums, squares;
    Array noises;
  };

  void compress(Context& context);

  const int drawn_last_, short_side_;
  // The sum of the draws is terms[0]·terms[1]ᵀ. The first `rank_` columns of the short side's are
  // an orthonormal basis, and those after them are the draws since it was last updated.
  std::array<Matrix<float>, 2> terms_;
  Index rank_, filled_, in_mean_ = 0, in_variances_ = 0;
  std::array<Probes, 2> probes_;
  std::vector<Factors> draws_;
};

}  // namespace malocate::gibbs
