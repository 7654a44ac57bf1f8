#include "gibbs/trend.hpp"

#include <stdexcept>

namespace malocate::gibbs {
namespace {

using bayes::in_triangle;

// Of a coordinate's variance at the start, what a shared line keeps as its own.
constexpr float kLeastOwnShare = 0.02f;
// Terms with less of the lines' variance than this move them little from one draw to the next.
constexpr double kStrongShare = 1.0 / 3;

// A draw of the nodes, and its squared length under their prior, which has `count` dimensions.
struct NodeDraw {
  Array values;
  float square, count;
};

// What the observations say of the nodes, and how far a draw is to overshoot from the present one.
struct NodePull {
  const Array &present, &precisions, &shifts;
  float overshoot;

  // From a normal with these means and variances, in which `from` is the present point.
  Array relaxed(const Array& means, const Array& variances, const Array& from,
                Variates& variates) const {
    return means + overshoot * (means - from) +
           ((1 - overshoot * overshoot) * variances).sqrt() * variates.normals(means.size());
  }
};

NodeDraw draw_independent(const NodePull& pull, Variates& variates) {
  const Array variances = (pull.precisions + 1).inverse();
  Array values = pull.relaxed(pull.shifts * variances, variances, pull.present, variates);
  const float square = values.square().sum();
  return {std::move(values), square, static_cast<float>(variances.size())};
}

// Filters forwards, and samples backwards. Both are linear, so scaling the shifts scales the mean.
NodeDraw draw_linked(const Vector<float>& links, const NodePull& pull, Variates& variates) {
  const Index size = links.size();
  const Array novelty = 1 - links.array().square(), shifts = (1 + pull.overshoot) * pull.shifts;
  Array means(size), variances(size);
  Array values = std::sqrt(1 - pull.overshoot * pull.overshoot) * variates.normals(size);
  float mean = 0, variance = 1;
  for (Index at = 0; at < size; ++at) {
    const float ahead = links[at] * links[at] * variance + novelty[at];
    const float kept = 1 / (1 + ahead * pull.precisions[at]);
    means[at] = mean = kept * (links[at] * mean + ahead * shifts[at]);
    variances[at] = variance = kept * ahead;
  }
  float next = 0, link = 0, fresh = 1;
  for (Index at = size - 1; at >= 0; --at) {
    const float share = variances[at] / (link * link * variances[at] + fresh);
    values[at] = means[at] + share * link * (next - link * means[at]) +
                 std::sqrt(share * fresh) * values[at];
    next = values[at], link = links[at], fresh = novelty[at];
  }
  values -= pull.overshoot * pull.present;
  Array steps = values;
  steps.tail(size - 1) -= links.array().tail(size - 1) * values.head(size - 1);
  const float square = (steps.square() / novelty).sum();
  return {std::move(values), square, static_cast<float>(size)};
}

// Made-up observations of the present values raise every precision to the highest. The
// coefficients of an orthonormal basis are then independent.
NodeDraw draw_in_basis(const Term& term, const NodePull& pull, Variates& variates) {
  const auto in_basis = [&](const Array& values) -> Array {
    return term.basis.transpose() * values.matrix();
  };
  const float highest = pull.precisions.maxCoeff();
  const Array lack = highest - pull.precisions;
  const Array raised =
      pull.shifts + lack * pull.present + lack.sqrt() * variates.normals(lack.size());
  const Array variances = (highest + term.variances.array().inverse()).inverse();
  const Array coefficients =
      pull.relaxed(in_basis(raised) * variances, variances, in_basis(pull.present), variates);
  return {term.basis * coefficients.matrix(),
          (coefficients.square() / term.variances.array()).sum(),
          static_cast<float>(variances.size())};
}

// Gives one coordinate new values, and keeps the evidence in step.
void move(Lines& lines, Index k, const Array& values) {
  const Index size = lines.coordinates();
  for (Index batch = 0, first = 0; batch < lines.batches(); ++batch, first += kLanes) {
    const Pack step = simd::load(&values[first]) - simd::load(&lines.values(first, k));
    Pack* const gram = lines.evidence_of(batch);
    Pack* const slopes = gram + in_triangle(size, 0);
    for (Index l = 0; l < size; ++l) {
      slopes[l] -= step * gram[in_triangle(std::max(k, l), std::min(k, l))];
    }
  }
  lines.values.col(k) = values;
}

void check(const Term& term, const std::vector<Chain>& chains) {
  bool fits = term.nodes.size() == chains.size() && term.size > 0 &&
              (term.links.size() == 0 || term.links.size() == term.size) &&
              (term.basis.size() == 0 ||
               (term.basis.rows() == term.size && term.basis.cols() == term.variances.size()));
  for (std::size_t market = 0; fits && market < chains.size(); ++market) {
    const auto& nodes = term.nodes[market];
    fits = nodes.size() == 0 || (nodes.size() == chains[market].sides[term.side].size() &&
                                 nodes.minCoeff() >= 0 && nodes.maxCoeff() < term.size);
  }
  if (!fits) throw std::invalid_argument("a term does not match its markets");
}

}  // namespace

Trend::Trend(std::vector<Chain>& chains, const std::vector<Term>& terms, int side,
             Variates& variates)
    : chains_(chains),
      side_(side),
      centres_(chains[0].sides[side].coordinates()),
      pulls_(chains.size()) {
  for (const Term& term : terms) {
    if (term.side != side) continue;
    check(term, chains);
    Tie& tie = ties_.emplace_back(Tie{&term, {}, {}, {}});
    for (Index market = 0; market < std::ssize(chains); ++market) {
      if (term.nodes[market].size() == 0) continue;
      tie.markets.push_back(market);
      auto& nodes = tie.nodes.emplace_back();
      for (const auto line : chains[market].sides[side].original) {
        nodes.push_back(term.nodes[market][line]);
      }
    }
    for (std::size_t k = 0; k < centres_.size(); ++k) {
      Part& part =
          tie.parts.emplace_back(Part{Array::Zero(term.size), Array(tie.markets.size()), {}});
      for (Index at = 0; at < part.gains.size(); ++at) {
        part.gains[at] = std::sqrt(chains[tie.markets[at]].sides[side].variances[k]);
      }
      part.population.learn(part.gains, variates);
    }
  }
  for (Tie& tie : ties_) {
    if (tie.term->is_sharing()) start_shared(tie);
  }
}

// Each node starts at the mean of its lines. Their own parts start only as wide as those differ,
// since they are slow to shrink.
void Trend::start_shared(Tie& tie) {
  for (Index k = 0; k < std::ssize(centres_); ++k) {
    Array sums = Array::Zero(tie.term->size), counts = sums;
    float square = 0;
    for (std::size_t at = 0; at < tie.markets.size(); ++at) {
      const Lines& lines = chains_[tie.markets[at]].sides[side_];
      const Array values = lines.values.col(k).head(lines.size()).array() - lines.centres[k];
      sums(tie.nodes[at]) += values, counts(tie.nodes[at]) += 1, square += values.square().sum();
    }
    const float within = square - (sums.square() / counts.max(1)).sum();
    const float share = within / (counts - 1).max(0).sum() / (square / counts.sum());
    Part& part = tie.parts[k];
    part.values = sums / counts.max(1) / part.gains.mean();
    for (std::size_t at = 0; at < tie.markets.size(); ++at) {
      Lines& lines = chains_[tie.markets[at]].sides[side_];
      lines.trend.col(k).head(lines.size()).array() += part.gains[at] * part.values(tie.nodes[at]);
      lines.variances[k] *= std::fmin(std::fmax(share, kLeastOwnShare), 1.0f);
    }
  }
}

void Trend::draw(Variates& variates) {
  double owed = 0, own = 0;
  for (Index k = 0; k < std::ssize(centres_); ++k) {
    for (Index market = 0; market < std::ssize(chains_); ++market) read_pull(market, k);
    for (Tie& tie : ties_) draw_part(tie, tie.parts[k], variates);
    draw_centres(k, variates);
    draw_own_parts(k, variates);
    for (const Chain& chain : chains_) {
      const Lines& lines = chain.sides[side_];
      owed += (lines.trend.col(k).head(lines.size()).array() - lines.centres[k]).square().mean();
      own += lines.variances[k];
    }
  }
  is_strong_ = owed > kStrongShare * (owed + own);
}

void Trend::read_pull(Index market, Index k) {
  Lines& lines = chains_[market].sides[side_];
  Pull& pull = pulls_[market];
  pull.trend = lines.trend.col(k);
  for (Array* array : {&pull.precision, &pull.slope, &pull.loose_precision, &pull.loose_slope}) {
    array->resize(pull.trend.size());
  }
  for (Index batch = 0, first = 0; batch < lines.batches(); ++batch, first += kLanes) {
    const Pack* const evidence = lines.evidence_of(batch);
    const Pack weight = simd::load(&lines.precisions[first]) / chains_[market].noise;
    const Pack precision = weight * evidence[in_triangle(k, k)];
    const Pack own = simd::load(&lines.values(first, k)) - simd::load(&pull.trend[first]);
    const Pack slope = weight * evidence[in_triangle(lines.coordinates(), k)] + precision * own;
    const Pack kept = 1 / (1 + precision * lines.variances[k] * simd::load(&lines.widths[first]));
    simd::store(&pull.precision[first], precision);
    simd::store(&pull.slope[first], slope);
    simd::store(&pull.loose_precision[first], kept * precision);
    simd::store(&pull.loose_slope[first], kept * slope);
  }
}

void Trend::draw_centres(Index k, Variates& variates) {
  Array centres(chains_.size());
  for (Index market = 0; market < centres.size(); ++market) {
    Pull& pull = pulls_[market];
    float& centre = chains_[market].sides[side_].centres[k];
    const float precision = pull.loose_precision.sum();
    centres[market] =
        centres_[k].draw_member(precision, pull.loose_slope.sum() + precision * centre, variates);
    pull.trend += centres[market] - centre;
    centre = centres[market];
  }
  centres_[k].learn(centres, variates);
}

void Trend::draw_part(Tie& tie, Part& part, Variates& variates) {
  const Term& term = *tie.term;
  Array precisions = Array::Zero(term.size), shifts = precisions;
  const auto add = [](Pull& pull, const Array& change) {
    pull.trend.head(change.size()) += change;
    pull.loose_slope.head(change.size()) -= pull.loose_precision.head(change.size()) * change;
  };
  for (Index at = 0; at < part.gains.size(); ++at) {
    Pull& pull = pulls_[tie.markets[at]];
    const auto& nodes = tie.nodes[at];
    const float gain = part.gains[at];
    add(pull, -gain * part.values(nodes));
    for (std::size_t line = 0; line < nodes.size(); ++line) {
      precisions[nodes[line]] += gain * gain * pull.loose_precision[line];
      shifts[nodes[line]] += gain * pull.loose_slope[line];
    }
  }

  const NodePull nodes{part.values, precisions, shifts, part.values.isZero(0) ? 0 : kOvershoot};
  const NodeDraw drawn = term.links.size() > 0   ? draw_linked(term.links, nodes, variates)
                         : term.basis.size() > 0 ? draw_in_basis(term, nodes, variates)
                                                 : draw_independent(nodes, variates);
  // Values that the data pin down would hold their gains in place, so the two trade scale.
  const auto chi_square = static_cast<float>(2 * variates.gamma(std::max(drawn.count / 2, 1.0f)));
  const float trade = std::clamp(std::sqrt(chi_square / drawn.square), 0.5f, 2.0f);
  part.values = trade * drawn.values;
  if (part.gains.size() > 1)
    part.population.mean /= trade, part.population.variance /= trade * trade;

  for (Index at = 0; at < part.gains.size(); ++at) {
    Pull& pull = pulls_[tie.markets[at]];
    const Array values = part.values(tie.nodes[at]);
    part.gains[at] = part.population.draw_member(
        (pull.loose_precision.head(values.size()) * values.square()).sum(),
        (pull.loose_slope.head(values.size()) * values).sum(), variates);
    add(pull, part.gains[at] * values);
  }
  part.population.learn(part.gains, variates);
}

// The own parts are drawn, and then stretched together with their variances, which would otherwise
// only creep where the data say little of each line.
void Trend::draw_own_parts(Index k, Variates& variates) {
  float precision = 0, shift = 0, least = std::numeric_limits<float>::infinity();
  for (Index market = 0; market < std::ssize(chains_); ++market) {
    Lines& lines = chains_[market].sides[side_];
    Pull& pull = pulls_[market];
    const float variance = lines.variances[k];
    pull.slope -= pull.precision * (pull.trend - lines.trend.col(k).array());
    lines.trend.col(k) = pull.trend;
    const Array doubts = (pull.precision + (variance * lines.widths).inverse()).inverse();
    pull.own = pull.slope * doubts + doubts.sqrt() * variates.normals(doubts.size());
    precision += (pull.precision * pull.own.square()).sum() + variance / chains_.size();
    shift += (pull.slope * pull.own).sum();
    least = std::min(least, variance);
  }
  float stretch = variates.normal(precision, shift);
  if (least * stretch * stretch <= chains_[0].least_variance_of(k)) stretch = 1;
  for (Index market = 0; market < std::ssize(chains_); ++market) {
    Lines& lines = chains_[market].sides[side_];
    lines.variances[k] *= stretch * stretch;
    move(lines, k, pulls_[market].trend + stretch * pulls_[market].own);
  }
}

}  // namespace malocate::gibbs
