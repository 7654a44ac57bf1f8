// The two passes that redraw one side of a market, a batch of lines at a time. Between them, the
// evidence stands in for the observations, so the priors are learnt without reading those again.
#pragma once

#include "gibbs/chain.hpp"

namespace malocate::gibbs {

// The observations that were drawn as outliers, and their squared standardised residuals.
struct OutlierSums {
  double count = 0, square = 0;
};

// Draws what the observations hide (censored values, which of them are outliers), and sums up the
// batch's evidence.
void gather_evidence(Chain& chain, int side, Index batch, Variates& variates, OutlierSums& sums,
                     std::vector<Pack>& scratch);

// Draws all the coordinates of each line at once, which uses the evidence up.
void draw_lines(Chain& chain, int side, Index batch, Variates& variates,
                std::vector<Pack>& scratch);

}  // namespace malocate::gibbs
