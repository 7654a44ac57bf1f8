// Our product and eigensolver beside Eigen's, on one thread.
#include "eigen_solver.hpp"
#include "linalg/dense.hpp"
#include "throughput.hpp"

namespace malocate::micro {
namespace {

enum Library { kOurs, kEigen };

template <class Scalar, Library library>
void dense_product(benchmark::State& state) {
  const Index rows = state.range(0), depth = state.range(1), cols = state.range(2);
  const RowMatrix<Scalar> a = RowMatrix<Scalar>::Random(rows, depth);
  const RowMatrix<Scalar> b = RowMatrix<Scalar>::Random(depth, cols);
  RowMatrix<Scalar> out(rows, cols);
  Context context;
  for (auto _ : state) {
    if constexpr (library == kOurs) {
      multiply<Scalar>(context, a, b, out);
    } else {
      out.noalias() = a * b;
    }
    benchmark::DoNotOptimize(out.data());
  }
  report_flops<Scalar>(state, 2.0 * rows * depth * cols);
}

void product_shapes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"rows", "depth", "cols"})->Unit(benchmark::kMicrosecond);
  benchmark->Args({32, 32, 32})->Args({1000, 1000, 1000});
  benchmark->Args({4000, 2000, 16})->Args({64, 20'000, 16});
}

BENCHMARK(dense_product<float, kOurs>)->Apply(product_shapes);
BENCHMARK(dense_product<float, kEigen>)->Apply(product_shapes);
BENCHMARK(dense_product<double, kOurs>)->Apply(product_shapes);
BENCHMARK(dense_product<double, kEigen>)->Apply(product_shapes);

template <class Scalar, Library library>
void eigensystem(benchmark::State& state) {
  const Index size = state.range(0);
  const Matrix<Scalar> matrix = Matrix<Scalar>::Random(size, size);
  for (auto _ : state) {
    if constexpr (library == kOurs) {
      benchmark::DoNotOptimize(symmetric_eigen(matrix));
    } else {
      benchmark::DoNotOptimize(solve_with_eigen(matrix.data(), size));
    }
  }
  // The reduction, the merges and the way back take 4/3, 4/3 and 2 times n³.
  report_flops<Scalar>(state, 14.0 / 3 * size * size * size);
}

void eigensystem_sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->Arg(20)->Arg(200)->Arg(1000)->Unit(benchmark::kMicrosecond);
}

BENCHMARK(eigensystem<float, kOurs>)->Apply(eigensystem_sizes);
BENCHMARK(eigensystem<float, kEigen>)->Apply(eigensystem_sizes);
BENCHMARK(eigensystem<double, kOurs>)->Apply(eigensystem_sizes);
BENCHMARK(eigensystem<double, kEigen>)->Apply(eigensystem_sizes);

}  // namespace
}  // namespace malocate::micro
