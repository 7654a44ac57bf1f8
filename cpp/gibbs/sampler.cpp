#include "gibbs/sampler.hpp"

#include <stdexcept>

#include "gibbs/lines.hpp"
#include "gibbs/tally.hpp"
#include "gibbs/trend.hpp"

namespace malocate::gibbs {
namespace {

// Without terms, the trend is a mean that moves too little to be redrawn at every sweep.
constexpr Index kSweepsPerPlainTrend = 4;
// A long chain's variances are taken from at least this many draws, an odd number of sweeps apart:
// over-relaxed draws an even number apart lie on the same side of the mean.
constexpr Index kDrawsForVariances = 10;
// With this many lines a trend settles at once, and costs as much as the rest of a sweep.
constexpr Index kManyLines = 4096;
// An outlier has at least twice the usual deviation, and at most a third of the cells are outliers.
constexpr double kLeastInflation = 4, kMostOutliers = 1.0 / 3;
// Short lines cost more than their cells suggest, so a task takes no more batches than this.
constexpr Index kMostBatchesPerTask = 16;

// Consecutive batches of one market.
struct Task {
  Index market, begin, end;
  Variates variates;
  OutlierSums outliers;
};

// One step of Newton's method for the power of a line's noise scale that gives its width.
// `lengths` are the lines' own parts, squared and in units of the market's variances.
void learn_widths(Lines& lines, const Array& lengths) {
  const Array logs = -lines.precisions.head(lines.size()).log();
  const Array pull = lengths * (-lines.width_power * logs).exp();
  const auto expected = static_cast<float>(lines.coordinates());
  const float step = ((pull - expected) * logs).sum() / ((pull * logs.square()).sum() + expected);
  lines.width_power = std::clamp(lines.width_power + step, 0.0f, 1.0f);
  lines.widths.head(lines.size()) = (lines.width_power * logs).exp();
}

// One side of all the markets.
class Side {
 public:
  Side(std::vector<Chain>& chains, const std::vector<Term>& terms, int side, std::uint64_t seed)
      : chains_(chains),
        side_(side),
        variates_(seed, 0),
        trend_(chains, terms, side, variates_),
        variances_(chains[0].sides[side].coordinates()) {
    for (Index market = 0; market < std::ssize(chains); ++market) {
      const auto& starts = chains[market].sides[side].task_starts;
      for (std::size_t task = 0; task + 1 < starts.size(); ++task) {
        for (Index begin = starts[task]; begin < starts[task + 1]; begin += kMostBatchesPerTask) {
          tasks_.push_back({market,
                            begin,
                            std::min(begin + kMostBatchesPerTask, starts[task + 1]),
                            Variates(seed, tasks_.size() + 1),
                            {}});
        }
      }
    }
    for (const Term& term : terms) {
      if (term.side != side || !term.is_sharing()) continue;
      sharing_ = &term;
      shared_scales_ = Scales(term.size);
    }
  }

  void sweep(Context& context, Index number, std::vector<std::vector<Pack>>& scratch) {
    for_batches(context, [&](Task& task, Index batch, int worker) {
      gather_evidence(chains_[task.market], side_, batch, task.variates, task.outliers,
                      scratch[worker]);
    });
    draw_outliers();
    draw_noise();
    const Index brisk = chains_[0].sides[side_].size() < kManyLines ? 1 : 2;
    const Index period = trend_.is_strong() ? brisk : kSweepsPerPlainTrend;
    if (sharing_ || number % period == 0) trend_.draw(variates_);
    for_batches(context, [&](Task& task, Index batch, int worker) {
      draw_lines(chains_[task.market], side_, batch, task.variates, scratch[worker]);
    });
    draw_variances();
  }

 private:
  template <class Body>
  void for_batches(Context& context, const Body& body) {
    context.for_each(std::ssize(tasks_), [&](Index at, int worker) {
      Task& task = tasks_[at];
      for (Index batch = task.begin; batch < task.end; ++batch) body(task, batch, worker);
    });
  }

  void draw_outliers() {
    std::vector<OutlierSums> sums(chains_.size());
    for (Task& task : tasks_) {
      sums[task.market].count += task.outliers.count;
      sums[task.market].square += std::exchange(task.outliers, {}).square;
    }
    for (std::size_t market = 0; market < chains_.size(); ++market) {
      Chain& chain = chains_[market];
      const double cells = chain.sides[side_].counts.sum(), count = sums[market].count;
      if (chain.outliers.share == 0 || cells == 0) continue;
      const double some = variates_.gamma(1 + count), rest = variates_.gamma(20 + cells - count);
      const double inflation =
          (2 * kLeastInflation + sums[market].square / 2) / variates_.gamma(2 + count / 2);
      chain.outliers = {static_cast<float>(std::min(some / (some + rest), kMostOutliers)),
                        static_cast<float>(std::max(inflation, kLeastInflation))};
    }
  }

  void draw_noise() {
    if (sharing_) draw_shared_scales();
    Array noises(chains_.size());
    for (Index market = 0; market < noises.size(); ++market) {
      Chain& chain = chains_[market];
      Lines& lines = chain.sides[side_];
      if (!chain.has_fixed_noise) {
        const Index size = lines.size();
        const Array counts = lines.counts.head(size), shared = lines.shared_logs.head(size);
        const Array squares = lines.squares.head(size) * (-shared).exp() / chain.noise;
        lines.noise_scales.draw(counts, squares, variates_);
        lines.precisions.head(size) = (-shared - lines.noise_scales.logs()).exp();
        // Repeats measure the noise of the average cell, which is above that of the typical one.
        float measured = chain.measured_noise;
        for (const Lines& each : chain.sides) {
          measured /= each.precisions.head(each.size()).inverse().mean();
        }
        chain.noise = noises_.draw_member(
            counts.sum() + chain.noise_evidence,
            (lines.squares * lines.precisions).sum() + chain.noise_evidence * measured, variates_);
      }
      noises[market] = chain.noise;
    }
    noises_.learn(noises, variates_);
    std::vector<Scales*> scales;
    for (Chain& chain : chains_) scales.push_back(&chain.sides[side_].noise_scales);
    Scales::pool(scales);
  }

  // A line that is noisy in one market tends to be so in the others.
  void draw_shared_scales() {
    Array counts = Array::Zero(sharing_->size), squares = counts;
    const auto for_lines = [&](const auto& visit) {
      for (std::size_t market = 0; market < chains_.size(); ++market) {
        const auto& nodes = sharing_->nodes[market];
        if (nodes.size() == 0 || chains_[market].has_fixed_noise) continue;
        Lines& lines = chains_[market].sides[side_];
        const Array own = (-lines.noise_scales.logs()).exp() / chains_[market].noise;
        for (Index line = 0; line < lines.size(); ++line) {
          visit(lines, line, nodes[lines.original[line]], own[line]);
        }
      }
    };
    for_lines([&](const Lines& lines, Index line, Index node, float precision) {
      counts[node] += lines.counts[line];
      squares[node] += precision * lines.squares[line];
    });
    const float common = shared_scales_.draw(counts, squares, variates_);
    for_lines([&](Lines& lines, Index line, Index node, float) {
      lines.shared_logs[line] = shared_scales_.logs()[node];
    });
    for (Chain& chain : chains_) chain.noise *= chain.has_fixed_noise ? 1 : common;
  }

  void draw_variances() {
    Array members(chains_.size());
    for (Index k = 0; k < std::ssize(variances_); ++k) {
      for (Index market = 0; market < members.size(); ++market) {
        members[market] = chains_[market].sides[side_].variances[k];
      }
      variances_[k].learn(members, variates_);
    }
    for (Chain& chain : chains_) {
      Lines& lines = chain.sides[side_];
      const Index size = lines.size(), coordinates = lines.coordinates();
      const Matrix<float> squares = (lines.values - lines.trend).topRows(size).cwiseAbs2();
      learn_widths(lines, squares * lines.variances.inverse().matrix());
      const Array sums = squares.transpose() * lines.widths.head(size).inverse().matrix();
      for (Index k = 0; k < coordinates; ++k) {
        lines.variances[k] =
            variances_[k].draw_member(static_cast<double>(size), sums[k], variates_);
        lines.variances[k] = std::max(lines.variances[k], chain.least_variance_of(k));
      }
    }
  }

  std::vector<Chain>& chains_;
  const int side_;
  Variates variates_;
  Trend trend_;
  std::vector<Task> tasks_;
  VariancePopulation noises_{.scale = kLeastVariance};
  std::vector<VariancePopulation> variances_;
  const Term* sharing_ = nullptr;
  Scales shared_scales_;
};

}  // namespace

std::vector<Summary> sample(Context& context, const std::vector<Market>& markets,
                            const std::vector<Term>& terms, const Schedule& schedule,
                            std::uint64_t seed) {
  if (markets.empty() || schedule.sweeps < std::max<Index>(schedule.draws, 1)) {
    throw std::invalid_argument("there is nothing to sample");
  }
  Variates variates(seed, 0);
  std::vector<Chain> chains;
  std::array<Index, 2> lines{};
  for (const Market& market : markets) {
    context.checkpoint();
    if (market.start[0].cols() != markets[0].start[0].cols()) {
      throw std::invalid_argument("the markets start with different ranks");
    }
    const Chain& chain = chains.emplace_back(market, variates);
    for (int side : {0, 1}) lines[side] += chain.sides[side].size();
  }
  // The side with more lines has fewer cells in each, and gains most from conditional means.
  const int last = lines[1] > lines[0];
  std::array sides{Side(chains, terms, 1 - last, mix_bits(seed + 1)),
                   Side(chains, terms, last, mix_bits(seed + 2))};
  std::vector<Tally> tallies;
  for (const Chain& chain : chains) tallies.emplace_back(chain, last, variates);

  std::vector<std::vector<Pack>> scratch(context.threads());
  const Index spacing = std::max<Index>(schedule.sweeps / (2 * kDrawsForVariances), 1) | 1;
  const Index total = schedule.warm_up + schedule.sweeps;
  for (Index number = 0; number < total; ++number) {
    for (Side& side : sides) {
      context.checkpoint(static_cast<double>(number) / static_cast<double>(total));
      side.sweep(context, number, scratch);
    }
    const Index kept = number - schedule.warm_up;
    if (kept < 0) continue;
    context.for_each(std::ssize(chains), [&](Index market, int) {
      tallies[market].add_to_mean(context, chains[market]);
      if (kept % spacing == 0) tallies[market].add_to_variances(context, chains[market]);
      if ((kept + 1) * schedule.draws / schedule.sweeps > kept * schedule.draws / schedule.sweeps) {
        tallies[market].keep_draw(chains[market]);
      }
    });
  }
  std::vector<Summary> summaries;
  for (std::size_t market = 0; market < chains.size(); ++market) {
    context.checkpoint(1);
    summaries.push_back(tallies[market].summary(context, chains[market]));
  }
  return summaries;
}

}  // namespace malocate::gibbs
