#include "throughput.hpp"

#include <chrono>
#include <cstring>
#include <limits>
#include <map>

#include "core/buffer.hpp"
#include "core/context.hpp"

namespace malocate::micro {
namespace {

template <class Work>
double least_seconds(const Work& work) {
  using Clock = std::chrono::steady_clock;
  double least = std::numeric_limits<double>::infinity();
  for (int trial = 0; trial < 5; ++trial) {
    const auto start = Clock::now();
    work();
    benchmark::ClobberMemory();
    least = std::min(least, std::chrono::duration<double>(Clock::now() - start).count());
  }
  return least;
}

template <class Scalar>
double measure_product_flops() {
  constexpr Index kSide = 768;
  const Matrix<Scalar> factor = Matrix<Scalar>::Random(kSide, kSide);
  Matrix<Scalar> product = Matrix<Scalar>::Zero(kSide, kSide);
  benchmark::DoNotOptimize(product.data());
  return 2.0 * kSide * kSide * kSide / least_seconds([&] { product.noalias() += factor * factor; });
}

double measure_copy_bytes(int threads) {
  constexpr Index kBytes = 256 << 20;  // far past any cache
  const auto from = make_buffer<char>(kBytes), to = make_buffer<char>(kBytes);
  std::memset(from.get(), 1, kBytes);
  Context context(threads);
  const auto copy = [&](Index begin, Index end, int) {
    std::memcpy(&to[begin], &from[begin], end - begin);
  };
  return 2.0 * kBytes /
         least_seconds([&] { context.for_chunks(kBytes, ceil_div(kBytes, threads), copy); });
}

benchmark::Counter per_second(double amount) {
  return {amount, benchmark::Counter::kIsIterationInvariantRate};
}

}  // namespace

template <class Scalar>
void report_flops(benchmark::State& state, double flops, int threads) {
  static const double peak = measure_product_flops<Scalar>();
  state.counters["FLOP"] = per_second(flops);
  state.counters["product_FLOP/s"] = threads * peak;
}

template void report_flops<float>(benchmark::State&, double, int);
template void report_flops<double>(benchmark::State&, double, int);

void report_bytes(benchmark::State& state, double bytes, int threads) {
  static std::map<int, double> peaks;
  if (!peaks.contains(threads)) peaks[threads] = measure_copy_bytes(threads);
  state.counters["bytes"] = per_second(bytes);
  state.counters["copy_bytes/s"] = peaks[threads];
}

void report_observations(benchmark::State& state, double observations) {
  state.counters["observations"] = per_second(observations);
}

}  // namespace malocate::micro
