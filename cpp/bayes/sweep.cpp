#include "bayes/sweep.hpp"

#include <span>

namespace malocate::bayes {
namespace {

// Keeps the padding lanes, which hold zeros, from dividing by zero.
constexpr float kTiny = 1e-12f;

template <class Number, class Reduce>
void accumulate(SweepSums& total, const CellSums<Number>& cells,
                const std::vector<CoordinateSums<Number>>& coordinates, const Reduce& reduce) {
  total.cells.weight += reduce(cells.weight);
  total.cells.kept_weight += reduce(cells.kept_weight);
  total.cells.residual += reduce(cells.residual);
  total.cells.doubt += reduce(cells.doubt);
  total.cells.square += reduce(cells.square);
  total.cells.fourth += reduce(cells.fourth);
  total.cells.freedom += reduce(cells.freedom);
  total.cells.dispersion += reduce(cells.dispersion);
  total.coordinates.resize(coordinates.size());
  for (std::size_t k = 0; k < coordinates.size(); ++k) {
    total.coordinates[k].deviation += reduce(coordinates[k].deviation);
    total.coordinates[k].square += reduce(coordinates[k].square);
    total.coordinates[k].resolved += reduce(coordinates[k].resolved);
    total.coordinates[k].cell_variance += reduce(coordinates[k].cell_variance);
    total.coordinates[k].cell_resolved += reduce(coordinates[k].cell_resolved);
  }
}

// Updates batches of kLanes rows. Weights and precisions are in units of 1 / noise.
class BatchSolver {
 public:
  BatchSolver(const Problem& problem, Model& model, int side, const SweepSettings& settings,
              std::vector<Pack>& scratch)
      : layout_(problem.sides[side]),
        own_(model.sides[side]),
        other_(model.sides[1 - side]),
        settings_(settings),
        scratch_(scratch),
        width_(own_.state.cols()),
        level_(static_cast<float>(model.level)),
        noise_(static_cast<float>(model.noise)),
        measurement_share_(
            static_cast<float>(std::min(1.0, problem.repeat_variance / model.noise))),
        coordinate_sums_(own_.coordinates.size()) {}

  void solve(Index batch) {
    load(batch);
    gather_partners();
    update_coordinates(weigh_cells());
    update_noise_scales();
    store(batch);
  }

  void add_sums_to(SweepSums& total) const {
    accumulate(total, cell_sums_, coordinate_sums_,
               [](Pack pack) { return packs::sum<float>(pack); });
  }

 private:
  // For each row, sums over its cells.
  struct Evidence {
    Pack weight{}, kept_weight{}, partner_doubt{};
  };

  Pack* design(Index column) const { return design_ + column * stride_; }

  void load(Index batch) {
    const Index first = layout_.batch_starts[batch];
    slots_ = std::span(layout_.slots).subspan(first, layout_.batch_starts[batch + 1] - first);
    length_ = std::ssize(slots_);
    stride_ = length_ | 1;  // odd, so that the columns fall in different cache sets
    const auto needed = static_cast<std::size_t>(2 * width_ + (width_ + 3) * stride_);
    if (scratch_.size() < needed) scratch_.resize(needed);
    rows_ = scratch_.data();
    trend_ = rows_ + width_;
    residual_ = trend_ + width_;
    weight_ = residual_ + stride_;
    kept_ = weight_ + stride_;
    design_ = kept_ + stride_;
    const auto load_batch = [&](const RowMatrix<float>& from, Pack* to) {
      for (Index column = 0; column < width_; column += kLanes) {
        Pack square[kLanes];
        load_columns([&](int lane) { return &from(batch * kLanes + lane, column); }, square);
        std::copy_n(square, kLanes, to + column);
      }
    };
    load_batch(own_.state, rows_);
    if (own_.trend.size() > 0) {
      load_batch(own_.trend, trend_);
    } else {
      std::fill_n(trend_, width_, Pack{});
    }
  }

  void store(Index batch) {
    for (Index column = 0; column < width_; column += kLanes) {
      Pack square[kLanes];
      std::copy_n(rows_ + column, kLanes, square);
      packs::transpose(square);
      for (Index lane = 0; lane < kLanes; ++lane) {
        simd::store(&own_.state(batch * kLanes + lane, column), square[lane]);
      }
    }
  }

  // Fills the design with the partners' state, and the residuals.
  void gather_partners() {
    const float* const partners = other_.state.data();
    const Index width = width_, stride = stride_, length = length_;
    // Partners that outgrow the second-level cache are requested a few slots early.
    const Index ahead = other_.state.size() > (1 << 18) ? 4 : 0;
    const Index slots_left = layout_.slots.data() + layout_.slots.size() - slots_.data();
    for (Index column = 0; column < width; column += kLanes) {
      Pack coefficient[kLanes];
      for (Index k = 0; k < kLanes; ++k) {
        coefficient[k] =
            column + k >= kFactors ? rows_[column + k] : broadcast(column + k == kOffset);
      }
      Pack* const out = design(column);
      Pack* const residual = residual_;
      const Slot* const slots = slots_.data();
      const Pack base = level_ + rows_[kOffset];
      for (Index at = 0; at < length; ++at) {
        if (ahead > 0 && at + ahead < slots_left) {
          for (const Index next : slots[at + ahead].partner) {
            __builtin_prefetch(partners + next * width + column);
          }
        }
        Pack square[kLanes];
        load_columns([&](int lane) { return partners + slots[at].partner[lane] * width + column; },
                     square);
        Pack fitted[2] = {};
#pragma GCC unroll 16
        for (Index k = 0; k < kLanes; ++k) {
          out[k * stride + at] = square[k];
          fitted[k % 2] += coefficient[k] * square[k];
        }
        residual[at] =
            (column == 0 ? slots[at].value - base : residual[at]) - fitted[0] - fitted[1];
      }
    }
  }

  Evidence weigh_cells() const {
    const float noise = noise_, precision = 1 / noise, share = measurement_share_;
    const float wariness = settings_.wariness;
    const Pack own_doubt = rows_[kDoubt], own_scale = rows_[kNoiseScale];
    Evidence total;
    for (Index at = 0; at < length_; ++at) {
      const Pack count = slots_[at].count, doubt = design(kDoubt)[at];
      const Pack square = residual_[at] * residual_[at] * precision;
      const Pack excess = (own_doubt + doubt) * precision;
      // Repeats average out the measurement noise, but not the part that the model misses.
      const Pack scale = own_scale * design(kNoiseScale)[at];
      const Pack weight = count / ((count * (1 - share) + share) * scale + kTiny);
      const Pack kept = 1 / (1 + weight * excess);
      weight_[at] = weight;
      kept_[at] = kept;
      design(kOffset)[at] = broadcast(1);
      total.weight += weight;
      total.kept_weight += weight * kept;
      total.partner_doubt += weight * ((1 - wariness) * kept + wariness * weight * square) * doubt;
    }
    return total;
  }

  // Applies the last coordinate's step to the residuals, and returns the slope and curvature of
  // the loss along the next.
  std::pair<Pack, Pack> advance(const Pack* last, Pack step, const Pack* next) const {
    Pack* const residual = residual_;
    const Pack* const weight = weight_;
    const Index length = length_;
    Pack slope[2] = {}, curvature[2] = {};
    const auto visit = [&](Index at, int chain) {
      const Pack x = next[at], weighted = weight[at] * x, left = residual[at] - step * last[at];
      residual[at] = left;
      slope[chain] += weighted * left;
      curvature[chain] += weighted * x;
    };
    for (Index at = 0; at + 1 < length; at += 2) visit(at, 0), visit(at + 1, 1);
    if (length % 2) visit(length - 1, 0);
    return {slope[0] + slope[1], curvature[0] + curvature[1]};
  }

  void update_coordinates(const Evidence& evidence) {
    const Pack present = evidence.weight > 0 ? broadcast(1) : Pack{};
    const Pack per_weight = present / (evidence.weight + kTiny);
    const Pack kept = evidence.kept_weight * per_weight;
    // Noisy rows tend to be large ones, so their priors are wider.
    const Pack offset_tightness = present / (rows_[kNoiseScale] + kTiny) + (1 - present);
    const Pack factor_tightness = sqrt(offset_tightness);
    const Pack* last = design(kOffset);
    Pack step{}, doubt{};
    for (Index k = 0; k <= own_.rank(); ++k) {
      const auto [slope, curvature] = advance(last, step, design(kOffset + k));
      last = design(kOffset + k);
      const Coordinate& coordinate = own_.coordinates[k];
      const Pack tightness = k > 0 ? factor_tightness : offset_tightness;
      const Pack prior = noise_ / static_cast<float>(coordinate.prior_variance) * tightness;
      const Pack mean = static_cast<float>(coordinate.prior_mean) + trend_[kOffset + k];
      const auto per_doubt =
          static_cast<float>(k > 0 ? other_.coordinates[k].variance_per_doubt : 0);
      const Pack reaction = settings_.reaction * per_doubt * evidence.partner_doubt;
      Pack& value = rows_[kOffset + k];
      step = present * settings_.relaxation * (slope - prior * (value - mean) - reaction * value) /
             (curvature + prior + reaction);
      value += step;

      const Pack variance = 1 / (prior + kept * curvature), resolved = kept * curvature * variance;
      const Pack deviation = present * (value - mean);
      doubt += variance * curvature;
      auto& sums = coordinate_sums_[k];
      sums.deviation += deviation;
      sums.square += tightness * deviation * deviation;
      sums.resolved += resolved;
      sums.cell_variance += evidence.kept_weight * noise_ * variance;
      sums.cell_resolved += evidence.kept_weight * resolved;
    }
    for (Index at = 0; at < length_; ++at) residual_[at] -= step * last[at];
    rows_[kDoubt] = doubt * per_weight * noise_ * settings_.free_share;
    cell_sums_.weight += evidence.weight;
    cell_sums_.kept_weight += evidence.kept_weight;
    cell_sums_.doubt += evidence.kept_weight * rows_[kDoubt];
  }

  void update_noise_scales() {
    const float precision = 1 / noise_;
    Pack residual{}, square{}, fourth{}, freedom{};
    for (Index at = 0; at < length_; ++at) {
      const Pack weighted = weight_[at] * residual_[at],
                 power = weighted * residual_[at] * precision;
      residual += weighted;
      square += power;
      fourth += power * power / kept_[at];
      freedom += weight_[at] > 0 ? kept_[at] : Pack{};
    }
    cell_sums_.residual += residual;
    cell_sums_.square += square;
    cell_sums_.fourth += fourth;
    cell_sums_.freedom += freedom;
    Pack& scale = rows_[kNoiseScale];
    const Pack ratio = scale * square / (freedom + kTiny);
    cell_sums_.dispersion += freedom * (ratio - 1) * (ratio - 1);
    // The odds for a row's own ratio against 1. Without a cap, a component can settle on a single
    // long row, whose noise then falls without end.
    constexpr float kMostOdds = 3;
    Pack odds = static_cast<float>(own_.unevenness / 2) * freedom;
    odds = odds < kMostOdds ? odds : broadcast(kMostOdds);
    scale = sqrt(scale * (1 + odds * ratio) / (1 + odds));
  }

  const Layout& layout_;
  Side& own_;
  const Side& other_;
  const SweepSettings settings_;
  std::vector<Pack>& scratch_;
  const Index width_;
  const float level_, noise_, measurement_share_;

  std::span<const Slot> slots_;
  Index length_ = 0, stride_ = 0;
  Pack *rows_ = nullptr, *trend_ = nullptr;                         // by column of the state
  Pack *residual_ = nullptr, *weight_ = nullptr, *kept_ = nullptr;  // by slot
  Pack* design_ = nullptr;                                          // by column, then slot
  CellSums<Pack> cell_sums_;
  std::vector<CoordinateSums<Pack>> coordinate_sums_;
};

}  // namespace

SweepSums Sweeper::sweep(Model& model, int side, const SweepSettings& settings) {
  const Layout& layout = problem_.sides[side];
  std::vector<SweepSums> parts(layout.tasks());
  context_.for_each(layout.tasks(), [&](Index task, int worker) {
    BatchSolver solver(problem_, model, side, settings, scratch_[worker]);
    for (Index batch = layout.task_starts[task]; batch < layout.task_starts[task + 1]; ++batch) {
      solver.solve(batch);
    }
    solver.add_sums_to(parts[task]);
  });
  for (Index task = 1; task < layout.tasks(); ++task) {
    accumulate(parts[0], parts[task].cells, parts[task].coordinates, std::identity{});
  }
  return std::move(parts[0]);
}

}  // namespace malocate::bayes
