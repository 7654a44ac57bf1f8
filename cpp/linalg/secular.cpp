// The roots of f(λ) = 1 + Σ z²/(pole − λ), one in each lane of a register. Root j lies between
// pole j and pole j − 1, and is held as an offset from the nearer, so that its distance to every
// pole is known to full relative accuracy.
#include "linalg/secular.hpp"

#include <cmath>

#include "linalg/epsilon.hpp"
#include "linalg/packs.hpp"

namespace malocate {
namespace {

using packs::magnitude;
using Lanes = simd::Pack<double>;
constexpr int kWidth = simd::kLanes<double>;

// Convergence is quadratic and takes about five steps; the rest is room for bisection.
constexpr int kMaxSteps = 200;

Lanes square_root(Lanes x) {
  for (int lane = 0; lane < kWidth; ++lane) x[lane] = std::sqrt(x[lane]);
  return x;
}

struct Roots {
  Lanes origin, offset;

  Lanes distance_to(double pole) const { return (pole - origin) - offset; }
};

// The terms of f and f′, summed apart for the poles above and below each root.
struct Sums {
  Lanes above{}, above_slope{}, below{}, below_slope{};

  Lanes value() const { return 1 + above + below; }
};

Sums evaluate(const Vector<double>& poles, const Vector<double>& z, Index first, const Roots& at) {
  Sums sums;
  const Index size = poles.size(), mixed_end = std::min(first + kWidth, size);
  for (Index i = 0; i < first; ++i) {
    const Lanes ratio = z[i] / at.distance_to(poles[i]);
    sums.above += z[i] * ratio;
    sums.above_slope += ratio * ratio;
  }
  for (Index i = size - 1; i >= mixed_end; --i) {
    const Lanes ratio = z[i] / at.distance_to(poles[i]);
    sums.below += z[i] * ratio;
    sums.below_slope += ratio * ratio;
  }
  for (Index i = first; i < mixed_end; ++i) {
    const Lanes distance = at.distance_to(poles[i]), ratio = z[i] / distance;
    const Lanes above = distance > 0 ? ratio : Lanes{}, below = ratio - above;
    sums.above += z[i] * above;
    sums.above_slope += above * above;
    sums.below += z[i] * below;
    sums.below_slope += below * below;
  }
  return sums;
}

// The root of a model with the two neighbouring poles that matches both sums and their slopes.
// The poles lie at `lower` and `upper` from the origin, so one of the two is zero.
Lanes interpolate(const Sums& sums, Lanes offset, Lanes lower, Lanes upper) {
  const Lanes down = lower - offset, up = upper - offset;
  const Lanes low_weight = sums.below_slope * down * down, high_weight = sums.above_slope * up * up;
  const Lanes constant = sums.value() - sums.below_slope * down - sums.above_slope * up;
  const Lanes linear = constant * (lower + upper) + low_weight + high_weight;
  const Lanes absolute = low_weight * upper + high_weight * lower;
  const Lanes root = square_root(magnitude(linear * linear - 4 * constant * absolute));
  return (linear > 0 ? 2 * absolute : linear - root) / (linear > 0 ? linear + root : 2 * constant);
}

Roots find_roots(const Vector<double>& poles, const Vector<double>& z, Index first) {
  Lanes floor, ceiling, width;
  for (int lane = 0; lane < kWidth; ++lane) {
    const Index j = std::min(first + lane, poles.size() - 1);
    floor[lane] = poles[j];
    // The largest root is within ‖z‖² of its pole, so it lies in the lower half of this interval.
    width[lane] = j == 0 ? 2.5 * z.squaredNorm() : poles[j - 1] - poles[j];
    ceiling[lane] = j == 0 ? poles[0] + width[lane] : poles[j - 1];
  }
  Roots roots{floor, width / 2};
  Sums sums = evaluate(poles, z, first, roots);
  const auto near_floor = sums.value() >= 0;
  roots = {near_floor ? floor : ceiling, near_floor ? width / 2 : -width / 2};
  const Lanes lower = near_floor ? Lanes{} : -width, upper = near_floor ? width : Lanes{};

  Lanes low = lower, high = upper;
  for (int step = 0; step < kMaxSteps; ++step) {
    const Lanes value = sums.value(), offset = roots.offset;
    const Lanes rounding =
        1 + sums.above - sums.below + magnitude(offset) * (sums.above_slope + sums.below_slope);
    const Lanes excess = magnitude(value) - 4 * kEpsilon<double> * rounding;
    const auto open = (excess > 0) & (high - low > 2 * kEpsilon<double> * magnitude(offset));
    if (packs::sum<double>(open ? Lanes{} + 1 : Lanes{}) == 0) break;
    low = value < 0 ? offset : low;
    high = value < 0 ? high : offset;
    const Lanes guess = interpolate(sums, offset, lower, upper);
    const Lanes next = ((guess > low) & (guess < high)) ? guess : (low + high) / 2;
    roots.offset = open ? next : offset;
    sums = evaluate(poles, z, first, roots);
  }
  return roots;
}

}  // namespace

RankOneUpdate solve_secular(const Vector<double>& poles, const Vector<double>& z, Index leading) {
  const Index size = poles.size(), padded = round_up(size, kWidth);
  Vector<double> origins(padded), offsets(padded), exact_z(padded);
  for (Index first = 0; first < size; first += kWidth) {
    const Roots roots = find_roots(poles, z, first);
    simd::store(&origins[first], roots.origin);
    simd::store(&offsets[first], roots.offset);
  }

  // Gu and Eisenstat: the z for which the computed roots are exact gives orthogonal vectors.
  // z_i² = Π_j (λ_j − pole_i) / Π_{j≠i} (pole_j − pole_i).
  for (Index first = 0; first < size; first += kWidth) {
    const Lanes own = packs::load_first(&poles[first], std::min<Index>(kWidth, size - first));
    Lanes product = Lanes{} + 1;
    for (Index j = 0; j < size; ++j) {
      const Lanes apart = poles[j] - own;
      product *= ((origins[j] - own) + offsets[j]) / (apart == 0 ? Lanes{} + 1 : apart);
    }
    simd::store(&exact_z[first], square_root(magnitude(product)));
  }

  RankOneUpdate update{(origins + offsets).head(size),
                       RowMatrix<double>(size, round_up(leading, kWidth))};
  for (Index first = 0; first < leading; first += kWidth) {
    const Roots roots{simd::load(&origins[first]), simd::load(&offsets[first])};
    Lanes squares{};
    for (Index i = 0; i < size; ++i) {
      const Lanes entry = std::copysign(exact_z[i], z[i]) / roots.distance_to(poles[i]);
      simd::store(&update.vectors(i, first), entry);
      squares += entry * entry;
    }
    const Lanes scale = 1 / square_root(squares);
    for (Index i = 0; i < size; ++i) {
      simd::store(&update.vectors(i, first), scale * simd::load(&update.vectors(i, first)));
    }
  }
  return update;
}

}  // namespace malocate
