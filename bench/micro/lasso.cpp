#include <vector>

#include "core/random.hpp"
#include "lasso/pattern.hpp"
#include "lasso/solver.hpp"
#include "throughput.hpp"

namespace malocate::micro {
namespace {

RowMatrix<float> random_factors(Index rows, Index rank, std::uint64_t seed) {
  Random random(seed);
  return RowMatrix<float>::NullaryExpr(rows, rank, [&] { return 2 * random.uniform() - 1; });
}

// Noisy cells of a square matrix of rank 10, drawn with replacement.
struct Sample {
  explicit Sample(const benchmark::State& state) : side(state.range(0)) {
    const RowMatrix<float> left = random_factors(side, 10, 1), right = random_factors(side, 10, 2);
    Random random(3);
    for (Index i = 0; i < state.range(1); ++i) {
      rows.push_back(random.bits() % side);
      cols.push_back(random.bits() % side);
      values.push_back(left.row(rows[i]).dot(right.row(cols[i])) + 0.35 * (random.uniform() - 0.5));
    }
  }

  Observations view() const { return {rows, cols, values, side, side}; }

  lasso::Pattern pattern(Context& context) const {
    ObservedCells cells = collapse_repeats(context, view());
    return {context, side, std::move(cells.starts), std::move(cells.cols)};
  }

  Index side;
  std::vector<std::int64_t> rows, cols;
  std::vector<double> values;
};

// The two sparse kernels of one descent step: the gradient, and the residuals along a line.
void lasso_step(benchmark::State& state) {
  const Index rank = state.range(2);
  const int threads = static_cast<int>(state.range(3));
  Context context(threads);
  const Sample sample(state);
  const lasso::Pattern pattern = sample.pattern(context), none;
  const lasso::SparseSum<float> pull{pattern, none, Vector<float>::Ones(pattern.size()), {}};
  const RowMatrix<float> stacked = random_factors(2 * sample.side, rank, 4);
  RowMatrix<float> direction = stacked;
  Vector<float> linear, quadratic;
  for (auto _ : state) {
    pull.cross(context, stacked, direction);
    pattern.sample_line(context, stacked, direction, linear, quadratic);
  }
  report_observations(state, pattern.size());
  report_flops<float>(state, 10.0 * pattern.size() * rank, threads);
}

// A whole solve, at the default penalty and tolerance.
void lasso_solve(benchmark::State& state) {
  const Sample sample(state);
  const lasso::Settings settings{.penalty = 0.5 * std::sqrt(std::log(sample.side) / sample.side)};
  for (auto _ : state) {
    Context context(static_cast<int>(state.range(2)));
    const lasso::Solution solution = lasso::solve(context, sample.view(), settings);
    state.counters["steps"] = solution.iterations;
    state.counters["rank"] = solution.factors.left.cols();
  }
  report_observations(state, state.range(1));
}

BENCHMARK(lasso_step)
    ->ArgNames({"side", "observations", "rank", "threads"})
    ->Args({200, 12'000, 64, 1})
    ->ArgsProduct({{1000}, {100'000}, {208}, {1, 2}})
    ->ArgsProduct({{20'000}, {5'000'000}, {16}, {1, 2}})
    ->UseRealTime()
    ->Unit(benchmark::kMicrosecond);

BENCHMARK(lasso_solve)
    ->ArgNames({"side", "observations", "threads"})
    ->Args({200, 12'000, 1})
    ->ArgsProduct({{1000}, {100'000}, {1, 2}})
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace malocate::micro
