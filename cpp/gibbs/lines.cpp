#include "gibbs/lines.hpp"

namespace malocate::gibbs {
namespace {

using bayes::in_triangle;

// Slots whose partners fit in the first-level cache together, at the usual ranks.
constexpr Index kChunk = 24;
// The side of the largest square of sums that stays in registers.
constexpr Index kTile = simd::kRegisters >= 32 ? 4 : 3;

Pack* reserve(std::vector<Pack>& scratch, Index size) {
  if (std::ssize(scratch) < size) scratch.resize(size);
  return scratch.data();
}

// Adds xᵀx to a triangle of whole tiles, or starts it with that. x has `length` rows.
void add_gram(const Pack* x, Index length, Index stride, Index size, bool is_first,
              Pack* triangle) {
  for (Index row = 0; row < size; row += kTile) {
    for (Index col = 0; col <= row; col += kTile) {
      Pack sums[kTile][kTile] = {};
      for (const Pack* at = x; at < x + length * stride; at += stride) {
#pragma GCC unroll 4
        for (Index i = 0; i < kTile; ++i) {
#pragma GCC unroll 4
          for (Index j = 0; j < kTile; ++j) sums[i][j] += at[row + i] * at[col + j];
        }
      }
#pragma GCC unroll 4
      for (Index i = 0; i < kTile; ++i) {
        Pack* const out = triangle + in_triangle(row + i, col);
#pragma GCC unroll 4
        for (Index j = 0; j < kTile; ++j) {
          if (row + i < size && col + j <= row + i) {
            out[j] = is_first ? sums[i][j] : out[j] + sums[i][j];
          }
        }
      }
    }
  }
}

}  // namespace

void gather_evidence(Chain& chain, int side, Index batch, Variates& variates, OutlierSums& sums,
                     std::vector<Pack>& scratch) {
  Lines& own = chain.sides[side];
  const RowMatrix<float>& partners = chain.sides[1 - side].shown;
  const Index size = own.coordinates(), width = partners.cols(), first = batch * kLanes;
  const Index stride = std::max(width, kOffset + round_up(size + 1, kTile));
  Pack* const values = reserve(scratch, size + kChunk * stride);
  Pack* const design = values + size;
  for (Index k = 0; k < size; ++k) values[k] = simd::load(&own.values(first, k));

  const Pack own_root = bayes::sqrt(simd::load(&own.precisions[first]) / chain.noise);
  const auto [share, inflation] = chain.outliers;
  const float odds_at_zero = share / (1 - share) / std::sqrt(inflation);
  const float damping = 1 / std::sqrt(inflation), steepness = (1 - 1 / inflation) / 2;
  Pack outliers{}, outlier_squares{};

  const Slot* const slots = own.slots.data() + own.batch_starts[batch];
  const Index length = own.batch_starts[batch + 1] - own.batch_starts[batch];
  for (Index done = 0; done == 0 || done < length; done += kChunk) {
    const Index count = std::min(kChunk, length - done);
    Pack roots[kChunk], residuals[kChunk];
    for (Index at = 0; at < count; ++at) {
      const Slot& slot = slots[done + at];
      Pack* const x = design + at * stride;
      for (Index column = 0; column < width; column += kLanes) {
        Pack square[kLanes];
        bayes::load_columns([&](int lane) { return &partners(slot.partner[lane], column); },
                            square);
#pragma GCC unroll 16
        for (Index k = 0; k < kLanes; ++k) x[column + k] = square[k];
      }
      Pack fitted = values[0] + x[kOffset];
      for (Index k = 1; k < size; ++k) fitted += values[k] * x[kOffset + k];
      residuals[at] = -fitted;
      roots[at] = bayes::sqrt(slot.weight * x[kPrecision]);
    }
    // Short loops let the long chains of dependent steps overlap.
    for (Index at = 0; at < count; ++at) {
      const Slot& slot = slots[done + at];
      const Pack sharpness = roots[at] * own_root;
      const Pack low = (slot.low + residuals[at]) * sharpness;
      Pack standard = low;
      if (chain.is_censored) {
        standard = variates.normals_between(low, (slot.high + residuals[at]) * sharpness);
      } else {
        const Pack square = low * low, chance = variates.uniforms();
        const auto is_outlier = (slot.weight > 0) & (odds_at_zero * (1 - chance) >
                                                     chance * bayes::exp(-steepness * square));
        outliers += is_outlier ? broadcast(1) : Pack{};
        outlier_squares += is_outlier ? square : Pack{};
        standard = is_outlier ? damping * low : low;
        roots[at] = is_outlier ? damping * roots[at] : roots[at];
      }
      residuals[at] = standard / own_root;
    }
    for (Index at = 0; at < count; ++at) {
      Pack* const x = design + at * stride + kOffset;
      x[0] = roots[at];
      for (Index k = 1; k < size; ++k) x[k] *= roots[at];
      x[size] = residuals[at];
    }
    add_gram(design + kOffset, count, stride, size + 1, done == 0, own.evidence_of(batch));
  }
  simd::store(&own.squares[first], own.evidence_of(batch)[in_triangle(size, size)]);
  sums.count += packs::sum<float>(outliers);
  sums.square += packs::sum<float>(outlier_squares);
}

void draw_lines(Chain& chain, int side, Index batch, Variates& variates,
                std::vector<Pack>& scratch) {
  Lines& own = chain.sides[side];
  const Index size = own.coordinates(), first = batch * kLanes;
  Pack* const gram = own.evidence_of(batch);
  Pack* const step = gram + in_triangle(size, 0);
  Pack* const scatter = reserve(scratch, size);
  const Pack noise = chain.noise / simd::load(&own.precisions[first]);
  const Pack tightness = noise / simd::load(&own.widths[first]),
             deviation = bayes::sqrt((1 - kOvershoot * kOvershoot) * noise);
  // Solving for the step, not the value, keeps float32's digits where the noise is small.
  for (Index k = 0; k < size; ++k) {
    const Pack prior = tightness * (1 / own.variances[k]);
    gram[in_triangle(k, k)] += prior;
    step[k] -= prior * (simd::load(&own.values(first, k)) - simd::load(&own.trend(first, k)));
    scatter[k] = deviation * variates.normals();
  }
  bayes::factorise_lanes(gram, size);
  bayes::forward_lanes(gram, size, step);
  bayes::back_lanes(gram, size, step);
  bayes::back_lanes(gram, size, scatter);
  for (Index k = 0; k < size; ++k) {
    const Pack mean = simd::load(&own.values(first, k)) + step[k];
    simd::store(&own.means(first, k), mean);
    simd::store(&own.values(first, k), mean + kOvershoot * step[k] + scatter[k]);
  }
  show(own, batch);
}

}  // namespace malocate::gibbs
