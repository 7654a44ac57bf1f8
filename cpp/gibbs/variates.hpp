// Random variates, a whole register at a time.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "bayes/lanes.hpp"
#include "core/random.hpp"

namespace malocate::gibbs {

using bayes::broadcast, bayes::kLanes, bayes::Pack;
using Array = Eigen::ArrayXf;

// Φ(x), by Abramowitz and Stegun's 26.2.17. The lower tail keeps its leading digits.
inline Pack normal_cdf(Pack x) {
  const Pack size = bayes::min(packs::magnitude(x), broadcast(12)), t = 1 / (1 + 0.2316419f * size);
  const Pack series =
      t * (0.31938153f +
           t * (-0.356563782f + t * (1.781477937f + t * (-1.821255978f + t * 1.330274429f))));
  const Pack tail = 0.39894228f * bayes::exp(-0.5f * size * size) * series;
  return x < 0 ? tail : 1 - tail;
}

// Φ⁻¹(p) to within 5·10⁻⁴, by their 26.2.23.
inline Pack normal_quantile(Pack p) {
  const Pack tail = bayes::max(bayes::min(p, 1 - p), broadcast(1e-35f));
  const Pack t = bayes::sqrt(-2 * bayes::log(tail));
  const Pack size = t - (2.515517f + t * (0.802853f + t * 0.010328f)) /
                            (1 + t * (1.432788f + t * (0.189269f + t * 0.001308f)));
  return p < 0.5f ? -size : size;
}

// One xoroshiro64* generator in each lane.
class Variates {
 public:
  Variates(std::uint64_t seed, std::uint64_t stream) : scalar_(seed, stream) {
    for (Index lane = 0; lane < kLanes; ++lane) {
      const std::uint64_t bits = scalar_.bits();
      first_[lane] = static_cast<std::uint32_t>(bits) | 1;
      second_[lane] = static_cast<std::uint32_t>(bits >> 32);
    }
  }

  // Strictly between 0 and 1.
  Pack uniforms() {
    const Bits out = first_ * 0x9e3779bbu, mixed = first_ ^ second_;
    first_ = (first_ << 26 | first_ >> 6) ^ mixed ^ mixed << 9;
    second_ = mixed << 13 | mixed >> 19;
    return (__builtin_convertvector(Integers(out >> 9), Pack) + 0.5f) * 0x1p-23f;
  }

  Pack normals() { return normal_quantile(uniforms()); }

  // Standard normals, given that they lie between `low` and `high`.
  Pack normals_between(Pack low, Pack high) {
    const auto flip = low > -high;  // into the lower tail, where Φ has more digits
    const Pack from = flip ? -high : low, to = flip ? -low : high, below = normal_cdf(from);
    const Pack draw = normal_quantile(below + uniforms() * (normal_cdf(to) - below));
    const Pack inside = bayes::min(bayes::max(draw, from), to);
    return flip ? -inside : inside;
  }

  Array normals(Index count) {
    Array draws(count);
    for (Index at = 0; at < count; at += kLanes) {
      packs::store_first(&draws[at], normals(), std::min(kLanes, count - at));
    }
    return draws;
  }

  float normal() {
    if (spares_ == 0) spare_ = normals(), spares_ = kLanes;
    return spare_[--spares_];
  }

  // The normal whose log density is shift·x − precision·x²/2.
  float normal(float precision, float shift) {
    return shift / precision + normal() / std::sqrt(precision);
  }

  // Of unit scale and a shape of at least 1, by Marsaglia and Tsang's method.
  double gamma(double shape) {
    const double base = shape - 1.0 / 3;
    while (true) {
      const double x = normal(), root = 1 + x / std::sqrt(9 * base), cube = root * root * root;
      if (root > 0 &&
          std::log(scalar_.uniform()) < x * x / 2 + base * (1 - cube + std::log(cube))) {
        return base * cube;
      }
    }
  }

 private:
  using Bits = simd::Pack<std::uint32_t>;
  using Integers = simd::Pack<std::int32_t>;

  Bits first_, second_;
  Pack spare_{};
  Index spares_ = 0;
  Random scalar_;
};

}  // namespace malocate::gibbs
