#include <vector>

#include "bayes/sweep.hpp"
#include "core/random.hpp"
#include "throughput.hpp"

namespace malocate::micro {
namespace {

// One pass over the rows and one over the columns of a square matrix.
void sweep_both_sides(benchmark::State& state) {
  const Index side = state.range(0), size = state.range(1), rank = state.range(2);
  const int threads = static_cast<int>(state.range(3));
  std::vector<std::int64_t> rows(size), cols(size);
  std::vector<double> values(size);
  Random random(0);
  for (Index i = 0; i < size; ++i) {
    rows[i] = random.bits() % side;
    cols[i] = random.bits() % side;
    values[i] = random.uniform();
  }
  Context context(threads);
  const bayes::Problem problem = bayes::lay_out(context, {rows, cols, values, side, side});
  bayes::Model model;
  for (int which : {0, 1}) {
    bayes::Side& own = model.sides[which];
    own.size = problem.sides[which].size();
    own.set_rank(rank);
    own.column(bayes::kNoiseScale).setOnes();
    for (float& value : own.factors().reshaped()) value = static_cast<float>(random.uniform());
    for (auto& coordinate : own.coordinates) coordinate.prior_variance = 1;
  }
  bayes::Sweeper sweeper(context, problem);
  for (auto _ : state) {
    for (int which : {0, 1}) benchmark::DoNotOptimize(sweeper.sweep(model, which, {}));
  }
  report_observations(state, size);
  // For each side, cell and coordinate: the prediction (2), its update (2), slope and curvature
  // (5).
  report_flops<float>(state, 2.0 * problem.cells * (rank + 1) * 9, threads);
}

BENCHMARK(sweep_both_sides)
    ->ArgNames({"side", "observations", "rank", "threads"})
    ->Args({200, 8'000, 13, 1})
    ->Args({200, 25'000, 45, 1})
    ->ArgsProduct({{1'000}, {100'000}, {13, 61}, {1, 2}})
    ->ArgsProduct({{50'000}, {2'500'000}, {13}, {1, 2}})
    ->UseRealTime()
    ->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace malocate::micro
