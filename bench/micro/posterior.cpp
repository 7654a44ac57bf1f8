#include <numeric>
#include <vector>

#include "bayes/links.hpp"
#include "bayes/survey.hpp"
#include "core/random.hpp"
#include "field/kriging.hpp"
#include "gibbs/sampler.hpp"
#include "normal/normal.hpp"
#include "throughput.hpp"

namespace malocate::micro {
namespace {

// A random share of a square matrix's cells, by rows, with values of pure noise.
struct Cells {
  Cells(Index side, Index percent) {
    Random random(0);
    for (Index row = 0; row < side; ++row) {
      for (Index col = 0; col < side; ++col) {
        if (100 * random.uniform() >= percent) continue;
        rows.push_back(row);
        cols.push_back(col);
        values.push_back(3.5 * (random.uniform() - 0.5));
      }
      starts.push_back(size());
    }
  }

  Index size() const { return std::ssize(values); }

  std::vector<std::int64_t> starts{0}, rows, cols;
  std::vector<float> values;
};

// Observations are counted once for each sweep over both sides.
void gibbs_sweeps(benchmark::State& state) {
  constexpr Index kSweeps = 50;
  const Index side = state.range(0), coordinates = state.range(1) + 1;
  const Cells cells(side, 10);
  const std::vector<float> weights(cells.size(), 1);
  std::vector<float> high = cells.values;
  for (float& value : high) value += state.range(2);
  const RowMatrix<float> start = 0.3f * RowMatrix<float>::Random(side, coordinates);
  const gibbs::Market market{cells.rows, cells.cols, cells.values, high, weights, {start, start}};
  Context context(static_cast<int>(state.range(3)));
  for (auto _ : state) {
    benchmark::DoNotOptimize(
        gibbs::sample(context, {market}, {}, {.warm_up = kSweeps / 2, .sweeps = kSweeps / 2}, 0));
  }
  report_observations(state, kSweeps * cells.size());
  // On each side, a cell adds to the triangle of its line's Gram matrix.
  report_flops<float>(state, 2.0 * kSweeps * cells.size() * (coordinates + 1) * (coordinates + 2),
                      context.threads());
}

BENCHMARK(gibbs_sweeps)
    ->ArgNames({"side", "rank", "censored", "threads"})
    ->Args({200, 10, 0, 1})
    ->ArgsProduct({{1000}, {10, 30}, {0}, {1, 2}})
    ->Args({1000, 10, 1, 1})
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

// Observations are the cells predicted.
void kriging(benchmark::State& state) {
  constexpr Index kSide = 300;
  const Cells cells(kSide, state.range(0)), asked(kSide, 100);
  std::vector<double> positions(kSide);
  std::iota(positions.begin(), positions.end(), 0);
  const std::vector<float> weights(cells.size(), 1);
  const field::Known known{cells.starts,
                           cells.cols,
                           {cells.values.data(), cells.size(), 1},
                           {positions, positions},
                           weights};
  Context context(static_cast<int>(state.range(1)));
  for (auto _ : state) {
    benchmark::DoNotOptimize(
        field::krige(context, known, {{10, 10}, 1, 0.1f}, asked.rows, asked.cols));
  }
  report_observations(state, asked.size());
}

BENCHMARK(kriging)
    ->ArgNames({"percent_known", "threads"})
    ->ArgsProduct({{5, 30}, {1, 2}})
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

void pattern_links(benchmark::State& state) {
  const Index side = state.range(0);
  const Cells cells(side, 10);
  const std::vector<double> values(cells.values.begin(), cells.values.end());
  Context context;
  const auto problem = bayes::lay_out(context, {cells.rows, cells.cols, values, side, side});
  for (auto _ : state) benchmark::DoNotOptimize(bayes::find_links(context, problem));
  report_observations(state, cells.size());
}

BENCHMARK(pattern_links)->Arg(200)->Arg(2000)->Unit(benchmark::kMicrosecond);

void value_survey(benchmark::State& state) {
  constexpr Index kMostLevels = 12;
  const Index side = state.range(0);
  const Cells cells(side, 10);
  const std::vector<double> values(cells.values.begin(), cells.values.end());
  const Observations data{cells.rows, cells.cols, values, side, side};
  for (auto _ : state) benchmark::DoNotOptimize(bayes::survey(data, kMostLevels));
  report_observations(state, cells.size());
}

BENCHMARK(value_survey)->Arg(200)->Arg(2000)->Unit(benchmark::kMicrosecond);

// A fifth of the table is missing.
void normal_fit(benchmark::State& state) {
  const Index rows = state.range(0), cols = state.range(1);
  const RowMatrix<double> noise = RowMatrix<double>::Random(rows, cols);
  const RowMatrix<double> table = (noise.array() > 0.6).select(NAN, noise);
  const Vector<double> least_noise = Vector<double>::Zero(cols);
  Context context;
  for (auto _ : state) benchmark::DoNotOptimize(normal::fit(context, table, least_noise));
  report_observations(state, table.size());
}

BENCHMARK(normal_fit)->Args({500, 10})->Args({5000, 50})->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace malocate::micro
