#include <vector>

#include "core/random.hpp"
#include "pairs/double_samples.hpp"
#include "throughput.hpp"

namespace malocate::micro {
namespace {

// Draws observations from `cells` distinct cells, scattered over a square matrix.
void pair_up(benchmark::State& state) {
  const Index size = state.range(0), side = state.range(1), cells = state.range(2);
  const int threads = static_cast<int>(state.range(3));
  std::vector<std::int64_t> rows(size), cols(size);
  const std::vector<double> values(size, 1.0);
  Random random(0);
  for (Index i = 0; i < size; ++i) {
    const auto cell = random.bits() % cells;
    const auto key = cells == side * side ? cell : mix_bits(cell) % (side * side);
    rows[i] = key / side;
    cols[i] = key % side;
  }
  Index pairs = 0;
  for (auto _ : state) {
    Context context(threads);
    pairs = double_samples(context, {rows, cols, values, side, side}).size;
  }
  report_observations(state, size);
  // Every index is read; a pair reads two values and writes four numbers.
  report_bytes(state, 16.0 * size + 48.0 * pairs, threads);
}

void cases(benchmark::internal::Benchmark* benchmark) {
  constexpr Index kWide = 1'000'000;
  for (const Index size : {10'000, 1'000'000, 10'000'000}) {
    for (const Index threads : {1, 2}) {
      benchmark->Args({size, 200, 200 * 200, threads});
      benchmark->Args({size, kWide, size / 10, threads});
      benchmark->Args({size, kWide, size * 10, threads});
    }
  }
}

BENCHMARK(pair_up)
    ->ArgNames({"observations", "side", "cells", "threads"})
    ->Apply(cases)
    ->UseRealTime()
    ->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace malocate::micro
