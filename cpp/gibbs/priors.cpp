#include "gibbs/priors.hpp"

#include <algorithm>

namespace malocate::gibbs {
namespace {

// Markets are never taken to agree more closely than this, in variance.
constexpr float kLeastDisagreement = 1e-3f;
// The variance of log scales before any evidence, which is worth that of one line.
constexpr float kPriorSpread = 0.05f;
// Bounds on the log of a line's variance over the typical one. A line of equal values would
// otherwise lose all its noise, and outweigh every other.
constexpr float kLeastLog = -4, kMostLog = 8;
// A market with this many well-seen lines takes half of their spread from the other markets.
constexpr float kLinesOfOwnSpread = 100;
constexpr int kNewtonSteps = 3;

}  // namespace

void Population::learn(const Array& members, Variates& variates) {
  if (members.size() < 2) return;
  const auto count = static_cast<float>(members.size());
  mean = variates.normal(count / variance + 1, members.sum() / variance);
  const float square = (members - mean).square().sum() + kLeastDisagreement;
  variance = square / 2 / static_cast<float>(variates.gamma((count + 1) / 2));
}

float VariancePopulation::draw_member(double count, double square, Variates& variates) const {
  const double variance = (scale + square / 2) / variates.gamma(shape + count / 2);
  return static_cast<float>(std::clamp(variance, kLeastVariance, 1 / kLeastVariance));
}

void VariancePopulation::learn(const Array& members, Variates& variates) {
  const auto count = static_cast<double>(members.size());
  if (count > 1) {
    // The variance of the logs is about 1/shape + 1/(2·shape²).
    const double square = (members.log() - members.log().mean()).square().sum() + kPriorSpread;
    const double spread = square / 2 / variates.gamma(count / 2);
    shape = std::max((1 + std::sqrt(1 + 2 * spread)) / (2 * spread), 1.0);
  }
  scale = variates.gamma(1 + count * shape) / (1 + members.cast<double>().inverse().sum());
}

// Each log is drawn from a normal with nearly the mean and variance of its posterior. The spread
// follows MacKay's update, which settles in a few sweeps even where lines are short.
float Scales::draw(const Array& counts, const Array& squares, Variates& variates) {
  const Array pull = squares / 2;
  const float tightness = 1 / spread_;
  Array modes = ((pull + tightness) / (counts / 2 + tightness)).log(), force;
  for (int step = 0; step < kNewtonSteps; ++step) {
    force = pull * (-modes).exp();
    modes += ((force - counts / 2 - tightness * modes) / (force + tightness)).max(-2).min(2);
  }
  const Array variances = (force + tightness).inverse();
  Array means = modes + force * variances.square() / 2;  // the posterior leans to the right
  const Array resolved = counts / (counts + 2 * tightness);

  const float evidence = resolved.sum() + 1, common = means.sum() / evidence;
  logs_ = means - common + variances.sqrt() * variates.normals(counts.size());
  logs_ = logs_.max(kLeastLog).min(kMostLog);
  means -= common * resolved;
  spread_ = std::min((means.square().sum() + kPriorSpread) / evidence, kMostLog);
  evidence_ = evidence;
  return std::exp(common);
}

void Scales::pool(std::span<Scales* const> markets) {
  float evidence = 0, spread = 0;
  for (const Scales* scales : markets) {
    evidence += scales->evidence_;
    spread += scales->evidence_ * scales->spread_;
  }
  for (Scales* scales : markets) {
    const float share = kLinesOfOwnSpread / (kLinesOfOwnSpread + scales->evidence_);
    scales->spread_ += share * (spread / evidence - scales->spread_);
  }
}

}  // namespace malocate::gibbs
