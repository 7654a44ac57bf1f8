// The sparse kernels of the solver: low-rank products sampled on a set of cells, and values on
// those cells multiplied by a factor.
#pragma once

#include <cstdint>
#include <vector>

#include "core/context.hpp"
#include "core/simd.hpp"
#include "core/types.hpp"

namespace malocate::lasso {

// A copy with zero columns added to fill whole vector registers, as the kernels require.
template <class Scalar, class Derived>
RowMatrix<Scalar> padded(Context& context, const Eigen::MatrixBase<Derived>& matrix) {
  const Index width = round_up(matrix.cols(), simd::kLanes<Scalar>);
  RowMatrix<Scalar> wide(matrix.rows(), width);
  context.for_chunks(matrix.rows(), (1 << 16) / (width + 1) + 1, [&](Index begin, Index end, int) {
    auto rows = wide.middleRows(begin, end - begin);
    rows.leftCols(matrix.cols()) = matrix.middleRows(begin, end - begin).template cast<Scalar>();
    rows.rightCols(width - matrix.cols()).setZero();
  });
  return wide;
}

// Cells grouped by row or by column.
struct Grouping {
  std::vector<std::int64_t> starts;
  std::vector<std::int32_t> partners;  // the other index of each cell
  std::vector<Index> chunks;           // groups that bound tasks of about equal work
};

// A set of cells. Values on them are held by the caller, in row order. `stacked` is a padded
// [U; V], standing for the matrix U·Vᵀ.
class Pattern {
 public:
  Pattern() = default;
  Pattern(Context& context, Index n_cols, std::vector<std::int64_t> starts,
          std::vector<std::int32_t> cols);

  Index n_rows() const { return std::ssize(rows_.starts) - 1; }
  Index n_cols() const { return std::ssize(cols_.starts) - 1; }
  Index size() const { return std::ssize(rows_.partners); }
  const Grouping& by_row() const { return rows_; }
  const Grouping& by_col() const { return cols_; }

  // values = U·Vᵀ on the cells.
  void sample(Context& context, const RowMatrix<double>& stacked, Vector<double>& values) const;

  // A step α along `direction` changes U·Vᵀ by α·linear + α²·quadratic on the cells.
  template <class Scalar>
  void sample_line(Context& context, const RowMatrix<Scalar>& stacked,
                   const RowMatrix<Scalar>& direction, Vector<Scalar>& linear,
                   Vector<Scalar>& quadratic) const;

  // out = S·in or Sᵀ·in, plus out if `add`, where S holds `values` and both are `width` wide.
  template <class Scalar>
  void multiply(Context& context, bool transposed, const Scalar* values, const Scalar* in,
                Scalar* out, Index width, bool add) const;

 private:
  bool prefers_tiles(Index registers) const;

  Grouping rows_, cols_;
  std::vector<std::int32_t> positions_;  // in row order, of each cell in column order
};

// A sparse matrix that is the sum of two: one on the observed cells, one on the cells at the box.
template <class Scalar>
struct SparseSum {
  const Pattern& observed;
  const Pattern& boxed;
  Vector<Scalar> on_observed, on_boxed;

  void multiply(Context& context, bool transposed, const Scalar* in, Scalar* out,
                Index width) const {
    observed.multiply(context, transposed, on_observed.data(), in, out, width, false);
    if (boxed.size() > 0)
      boxed.multiply(context, transposed, on_boxed.data(), in, out, width, true);
  }

  RowMatrix<Scalar> times(Context& context, const RowMatrix<Scalar>& in,
                          bool transposed = false) const {
    RowMatrix<Scalar> out(transposed ? observed.n_cols() : observed.n_rows(), in.cols());
    multiply(context, transposed, in.data(), out.data(), in.cols());
    return out;
  }

  // out = [S·V; Sᵀ·U].
  void cross(Context& context, const RowMatrix<Scalar>& stacked, RowMatrix<Scalar>& out) const {
    const Index width = stacked.cols(), split = observed.n_rows() * width;
    multiply(context, false, stacked.data() + split, out.data(), width);
    multiply(context, true, stacked.data(), out.data() + split, width);
  }
};

// The sum of term(begin, length) over chunks of [0, size), the same on any number of threads.
template <int kSums, class Term>
Eigen::Array<double, kSums, 1> sum_chunks(Context& context, Index size, Index grain,
                                          const Term& term) {
  Eigen::Array<double, kSums, Eigen::Dynamic> sums(kSums, ceil_div(size, grain));
  context.for_chunks(size, grain, [&](Index begin, Index end, int) {
    sums.col(begin / grain) = term(begin, end - begin);
  });
  return sums.rowwise().sum();
}

// Elements in one task of an elementwise pass: few enough that its arrays stay in the L2 cache.
inline constexpr Index kGrain = 8192;

}  // namespace malocate::lasso
