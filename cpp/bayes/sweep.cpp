#include "bayes/sweep.hpp"

#include <algorithm>
#include <span>

namespace malocate::bayes {
namespace {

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
        averaging_(static_cast<float>(std::min(1.0, problem.repeat_variance / model.noise))),
        coordinate_sums_(own_.coordinates.size()) {}

  void solve(Index batch) {
    load(batch);
    gather_partners();
    update_coordinates();
    store(batch);
  }

  SweepSums sums() const {
    const auto& c = cell_sums_;
    SweepSums sums{{sum(c.weight), sum(c.residual), sum(c.square), sum(c.kept), sum(c.doubt),
                    sum(c.left_out_square)},
                   {}};
    sums.coordinates.reserve(coordinate_sums_.size());
    for (const auto& k : coordinate_sums_) {
      sums.coordinates.push_back({sum(k.value), sum(k.square), sum(k.resolved),
                                  sum(k.cell_variance), sum(k.cell_resolved)});
    }
    return sums;
  }

 private:
  Pack* design(Index column) const { return design_ + column * stride_; }

  void load(Index batch) {
    const Index first = layout_.batch_starts[batch];
    slots_ = std::span(layout_.slots).subspan(first, layout_.batch_starts[batch + 1] - first);
    length_ = std::ssize(slots_);
    stride_ = length_ | 1;  // odd, so that the columns fall in different cache sets
    const auto needed = static_cast<std::size_t>(width_ + (width_ + 3) * stride_);
    if (scratch_.size() < needed) scratch_.resize(needed);
    rows_ = scratch_.data();
    residual_ = rows_ + width_;
    weight_ = residual_ + stride_;
    kept_ = weight_ + stride_;
    design_ = kept_ + stride_;
    for (Index column = 0; column < width_; column += kLanes) {
      load_columns([&](int lane) { return &own_.state(batch * kLanes + lane, column); },
                   rows_ + column);
    }
  }

  void store(Index batch) {
    for (Index column = 0; column < width_; column += kLanes) {
      transpose_square(rows_ + column);
      for (Index lane = 0; lane < kLanes; ++lane) {
        simd::store(&own_.state(batch * kLanes + lane, column), rows_[column + lane]);
      }
    }
  }

  // Fills the design with the partners' state, and the residuals.
  void gather_partners() {
    const float* const partners = other_.state.data();
    const Index width = width_, stride = stride_, length = length_;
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

  struct Evidence {
    Pack weight{}, kept_weight{}, partner_doubt{};
  };

  Evidence weigh_cells() {
    Evidence total;
    const float mix = settings_.mix;
    for (Index at = 0; at < length_; ++at) {
      // Repeats average out the measurement noise, but not the part that the model misses.
      const Pack count = slots_[at].count, doubt = design(kDoubt)[at];
      const Pack weight = count / (count * (1 - averaging_) + (averaging_ + 1e-9f));
      const Pack kept = noise_ / (noise_ + weight * (rows_[kDoubt] + doubt));
      weight_[at] = weight;
      kept_[at] = kept;
      design(kOffset)[at] = broadcast(1);
      total.weight += weight;
      total.kept_weight += weight * kept;
      const Pack pull = weight * residual_[at];
      total.partner_doubt += ((1 - mix) * weight * kept + mix * pull * pull / noise_) * doubt;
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

  void update_coordinates() {
    const Evidence evidence = weigh_cells();
    const Pack present = evidence.weight > 0 ? broadcast(1) : Pack{};
    const Pack per_weight = present / (evidence.weight + 1e-20f);
    const Pack kept = evidence.kept_weight * per_weight;
    const Pack* last = design(kOffset);
    Pack step{}, doubt{};
    for (Index k = 0; k <= own_.rank(); ++k) {
      const Coordinate& coordinate = own_.coordinates[k];
      const auto [slope, curvature] = advance(last, step, design(kOffset + k));
      last = design(kOffset + k);
      Pack& value = rows_[kOffset + k];
      const float prior = noise_ / static_cast<float>(coordinate.prior_variance);
      const auto mean = static_cast<float>(coordinate.prior_mean);
      const float per_doubt = k ? static_cast<float>(other_.coordinates[k].variance_per_doubt) : 0;
      const Pack reaction = settings_.reaction * per_doubt * evidence.partner_doubt;
      step = present * settings_.relaxation * (slope - prior * (value - mean) - reaction * value) /
             (curvature + prior + reaction);
      value += step;

      const Pack inverse = 1 / (prior + kept * curvature), resolved = kept * curvature * inverse;
      doubt += inverse * curvature;
      auto& sums = coordinate_sums_[k];
      sums.value += present * (value - mean);
      sums.square += present * (value - mean) * (value - mean);
      sums.resolved += resolved;
      sums.cell_variance += evidence.kept_weight * noise_ * inverse;
      sums.cell_resolved += evidence.kept_weight * resolved;
    }
    rows_[kDoubt] = doubt * per_weight * noise_ * settings_.free_share;
    cell_sums_.weight += evidence.weight;
    cell_sums_.doubt += evidence.kept_weight * rows_[kDoubt];
    cell_sums_.kept += evidence.kept_weight;
    for (Index at = 0; at < length_; ++at) {
      const Pack residual = residual_[at] - step * last[at], weighted = weight_[at] * residual;
      cell_sums_.residual += weighted;
      cell_sums_.square += weighted * weight_[at] * residual;
      cell_sums_.left_out_square += weighted * residual / kept_[at];
    }
  }

  const Layout& layout_;
  Side& own_;
  const Side& other_;
  const SweepSettings settings_;
  std::vector<Pack>& scratch_;
  const Index width_;
  const float level_, noise_, averaging_;

  std::span<const Slot> slots_;
  Index length_ = 0, stride_ = 0;
  Pack *rows_ = nullptr, *residual_ = nullptr, *weight_ = nullptr, *kept_ = nullptr;
  Pack* design_ = nullptr;
  CellSums<Pack> cell_sums_;
  std::vector<CoordinateSums<Pack>> coordinate_sums_;
};

void accumulate(SweepSums& total, const SweepSums& part) {
  total.cells.weight += part.cells.weight;
  total.cells.residual += part.cells.residual;
  total.cells.square += part.cells.square;
  total.cells.kept += part.cells.kept;
  total.cells.doubt += part.cells.doubt;
  total.cells.left_out_square += part.cells.left_out_square;
  for (std::size_t k = 0; k < total.coordinates.size(); ++k) {
    total.coordinates[k].value += part.coordinates[k].value;
    total.coordinates[k].square += part.coordinates[k].square;
    total.coordinates[k].resolved += part.coordinates[k].resolved;
    total.coordinates[k].cell_variance += part.coordinates[k].cell_variance;
    total.coordinates[k].cell_resolved += part.coordinates[k].cell_resolved;
  }
}

}  // namespace

SweepSums Sweeper::sweep(Model& model, int side, const SweepSettings& settings) {
  const Layout& layout = problem_.sides[side];
  std::vector<SweepSums> parts(layout.tasks());
  context_.for_each(layout.tasks(), [&](Index task, int worker) {
    BatchSolver solver(problem_, model, side, settings, scratch_[worker]);
    for (Index batch = layout.task_starts[task]; batch < layout.task_starts[task + 1]; ++batch) {
      solver.solve(batch);
    }
    parts[task] = solver.sums();
  });
  for (Index task = 1; task < layout.tasks(); ++task) accumulate(parts[0], parts[task]);
  return std::move(parts[0]);
}

}  // namespace malocate::bayes
