#include <cmath>
#include <vector>

#include "svd/randomized_svd.hpp"
#include "svd/stage.hpp"
#include "throughput.hpp"

namespace malocate::micro {
namespace {

template <class Scalar>
RowMatrix<Scalar> noise(Index rows, Index cols) {
  Random random(0);
  return random_block<Scalar>(random, rows, cols);
}

// The inner step of the SVD: AᵀA·x in floats or in integers, on a matrix stored in double.
template <bool InIntegers>
void dense_normal_product(benchmark::State& state) {
  const Index rows = state.range(0), cols = state.range(1), width = state.range(2);
  const RowMatrix<double> matrix = noise<double>(rows, cols);
  Context context(static_cast<int>(state.range(3)));
  const auto exact = dense_operator<double>(matrix);
  const auto normal = InIntegers ? exact->quantized() : exact->rounded(context);
  if (!normal) return state.SkipWithError("this variant has no integer products");
  const RowMatrix<float> x = noise<float>(normal->size(), width);
  RowMatrix<float> out = x;
  normal->apply_normal(context, x, out);  // which may make a copy
  for (auto _ : state) normal->apply_normal(context, x, out);
  report_flops<float>(state, 4.0 * rows * cols * width, context.threads());
}

void normal_shapes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"rows", "cols", "block", "threads"})
      ->ArgsProduct({{4000}, {2000}, {16, 32}, {1, 2}})
      ->ArgsProduct({{2000}, {4000}, {16, 32}, {1, 2}})
      ->UseRealTime()
      ->Unit(benchmark::kMillisecond);
}

BENCHMARK(dense_normal_product<false>)->Name("dense_normal_product")->Apply(normal_shapes);
BENCHMARK(dense_normal_product<true>)->Name("integer_normal_product")->Apply(normal_shapes);

void sparse_normal_product(benchmark::State& state) {
  constexpr Index kBlock = 16;
  const Index rows = state.range(0), cols = state.range(1), per_row = state.range(2);
  std::vector<std::int32_t> starts(rows + 1), indices(rows * per_row);
  const std::vector<float> values(indices.size(), 1);
  Random random(0);
  for (Index row = 0; row <= rows; ++row) starts[row] = static_cast<std::int32_t>(row * per_row);
  for (auto& index : indices) index = static_cast<std::int32_t>(random.bits() % cols);
  const auto matrix =
      sparse_operator<float, std::int32_t>({rows, cols, true, starts, indices, values});
  const RowMatrix<float> x = noise<float>(matrix->size(), kBlock);
  RowMatrix<float> out = x;
  Context context(static_cast<int>(state.range(3)));
  matrix->apply_normal(context, x, out);  // which makes the tiles
  for (auto _ : state) matrix->apply_normal(context, x, out);
  report_flops<float>(state, 4.0 * values.size() * kBlock, context.threads());
  report_observations(state, values.size());
}

BENCHMARK(sparse_normal_product)
    ->ArgNames({"rows", "cols", "per_row", "threads"})
    ->ArgsProduct({{6000}, {3500}, {160}, {1, 2}})
    ->ArgsProduct({{70'000}, {10'000}, {140}, {1, 2}})
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

// The whole call, on singular values that fall roughly like i^(−1/2).
void truncated_svd(benchmark::State& state) {
  const Index rows = state.range(0), cols = state.range(1), count = state.range(2);
  RowMatrix<double> matrix = noise<double>(rows, cols);
  for (Index col = 0; col < cols; ++col) matrix.col(col) /= std::sqrt(col + 1.0);
  for (auto _ : state) {
    Context context(static_cast<int>(state.range(3)));
    benchmark::DoNotOptimize(
        randomized_svd(context, *dense_operator<double>(matrix), {.count = count}));
  }
  report_observations(state, matrix.size());
}

BENCHMARK(truncated_svd)
    ->ArgNames({"rows", "cols", "k", "threads"})
    ->ArgsProduct({{200}, {200}, {20}, {1, 2}})
    ->ArgsProduct({{4000}, {2000}, {50}, {1, 2}})
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace malocate::micro
