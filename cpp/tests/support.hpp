// Inputs for the tests, and products too plain to share a bug with the ones under test.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "core/context.hpp"
#include "core/observations.hpp"
#include "core/random.hpp"

namespace malocate {

// More threads than some machines have cores, which varies the interleavings.
inline constexpr int kThreads = 3;

template <class Scalar = double>
Matrix<Scalar> random_matrix(Index rows, Index cols, std::uint64_t seed = 0) {
  Random random(seed);
  Matrix<Scalar> matrix(rows, cols);
  for (Index i = 0; i < matrix.size(); ++i) matrix.data()[i] = 2 * random.uniform() - 1;
  return matrix;
}

inline Matrix<double> plain_product(const Matrix<double>& a, const Matrix<double>& b) {
  Matrix<double> product = Matrix<double>::Zero(a.rows(), b.cols());
  for (Index col = 0; col < b.cols(); ++col) {
    for (Index k = 0; k < a.cols(); ++k) product.col(col) += a.col(k) * b(k, col);
  }
  return product;
}

inline double distance(const Matrix<double>& a, const Matrix<double>& b) {
  return (a - b).cwiseAbs().maxCoeff<Eigen::PropagateNaN>();
}

inline double distance_from_orthonormal(const Matrix<double>& columns) {
  return distance(plain_product(columns.transpose(), columns),
                  Matrix<double>::Identity(columns.cols(), columns.cols()));
}

// Observations that own their arrays.
struct Sample {
  Index n_rows, n_cols;
  std::vector<std::int64_t> rows{}, cols{};
  std::vector<double> values{};

  void add(Index row, Index col, double value) {
    rows.push_back(row);
    cols.push_back(col);
    values.push_back(value);
  }
  operator Observations() const { return {rows, cols, values, n_rows, n_cols}; }
};

// Cells drawn with replacement, with uniform noise of at most `noise`.
inline Sample draw_sample(const Matrix<double>& truth, Index size, double noise) {
  Random random(1);
  Sample sample{truth.rows(), truth.cols()};
  for (Index i = 0; i < size; ++i) {
    const Index row = random.bits() % truth.rows(), col = random.bits() % truth.cols();
    sample.add(row, col, truth(row, col) + noise * (2 * random.uniform() - 1));
  }
  return sample;
}

inline Matrix<double> low_rank_matrix(Index rows, Index cols, Index rank) {
  return plain_product(random_matrix(rows, rank, 1), random_matrix(rank, cols, 2));
}

struct Interrupted {};

// An observer that throws at the checkpoint with this number, as Ctrl-C does.
inline Context::Observer interrupt_at(int checkpoint) {
  return [checkpoint](double) mutable {
    if (--checkpoint == 0) throw Interrupted{};
  };
}

}  // namespace malocate
