// The prior means of one side's lines, across all the markets of a group.
//
// They are redrawn a coordinate at a time, with the lines' own parts integrated out. Otherwise the
// two would hold each other in place wherever the own parts are small.
#pragma once

#include "gibbs/chain.hpp"

namespace malocate::gibbs {

class Trend {
 public:
  Trend(std::vector<Chain>& chains, const std::vector<Term>& terms, int side, Variates& variates);

  // Whether lines owe enough to the terms for these to need redrawing often.
  bool is_strong() const { return is_strong_; }

  void draw(Variates& variates);

 private:
  // A term's state for one coordinate.
  struct Part {
    Array values, gains;  // by node, and by market touched
    Population population;
  };

  struct Tie {
    const Term* term;
    std::vector<Index> markets;
    std::vector<std::vector<std::int32_t>> nodes;  // in batch order
    std::vector<Part> parts;
  };

  // What a market's observations say of one coordinate: a log likelihood's curvature, and its
  // slope at the trend. `loose` ones have the own parts integrated out.
  struct Pull {
    Array precision, slope, loose_precision, loose_slope, trend, own;
  };

  void start_shared(Tie& tie);
  void read_pull(Index market, Index k);
  void draw_centres(Index k, Variates& variates);
  void draw_part(Tie& tie, Part& part, Variates& variates);
  void draw_own_parts(Index k, Variates& variates);

  std::vector<Chain>& chains_;
  const int side_;
  std::vector<Tie> ties_;
  std::vector<Population> centres_;
  std::vector<Pull> pulls_;
  bool is_strong_ = false;
};

}  // namespace malocate::gibbs
