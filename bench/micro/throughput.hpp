// Puts a kernel's throughput beside what this machine can do. Call these after the timing loop,
// with the work of one iteration; register threaded benchmarks with UseRealTime().
#pragma once

#include <benchmark/benchmark.h>

namespace malocate::micro {

// Adds FLOP/s, beside Eigen's rate for a large matrix product of the same Scalar.
template <class Scalar>
void report_flops(benchmark::State& state, double flops, int threads = 1);

// Adds bytes/s, beside the rate at which the same threads copy a large array
// (counting reads and writes). `bytes` is the least that the kernel must read and write.
void report_bytes(benchmark::State& state, double bytes, int threads = 1);

// Adds observations/s.
void report_observations(benchmark::State& state, double observations);

}  // namespace malocate::micro
