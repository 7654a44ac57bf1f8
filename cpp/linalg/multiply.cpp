// Matrix products. A block of b is packed to stay in the second-level cache, and a streams past it
// a few rows at a time. Unlike in a BLAS, a is read where it lies whenever that pays, which is
// what makes skinny products fast.
#include <vector>

#include "linalg/blocks.hpp"
#include "linalg/tile.hpp"

namespace malocate {
namespace {

using simd::kLanes;
using tile::kStrip;

constexpr Index kBlockBytes = 384 << 10;  // of packed b
constexpr Index kDepth = 256;             // keeps a tile's rows of a in the first-level cache
constexpr Index kStreams = 32;            // distant runs of memory that prefetchers can follow
constexpr Index kPackedRows = 12 * tile::kRows;
constexpr double kTaskWork = 2e6;         // multiply-adds that repay waking a thread
constexpr double kCheckpointWork = 3e10;  // about a second

template <class Scalar>
constexpr Index kBlockCols = kBlockBytes / sizeof(Scalar) / kDepth;

template <class Scalar, class Stored>
struct Job {
  View<const Stored> a, b;
  View<Scalar> out;
  Scalar scale, keep;
  // Tiles wholly beyond this many columns right of the diagonal are skipped.
  Index reach;

  Job part(Index row, Index col, Index rows, Index cols) const {
    return {a.middle_rows(row, rows),
            b.block(0, col, b.rows, cols),
            out.block(row, col, rows, cols),
            scale,
            keep,
            reach + row - col};
  }

  Job terms(Index first, Index count, View<Scalar> sum, Scalar kept) const {
    return {a.middle_cols(first, count), b.middle_rows(first, count), sum, scale, kept, reach};
  }

  // Split along the longest side, to be run in order.
  std::pair<Job, Job> halves() const {
    const Index rows = out.rows, cols = out.cols, longest = std::max({rows, cols, a.cols});
    const Index half = longest / 2, rest = longest - half;
    if (longest == a.cols) return {terms(0, half, out, keep), terms(half, rest, out, 1)};
    if (longest == rows) return {part(0, 0, half, cols), part(half, 0, rest, cols)};
    return {part(0, 0, rows, half), part(0, half, rows, rest)};
  }
};

// The hardware does not foresee the jump to the next tile's rows of a. Where a is stored by columns
// they are a little further along each column, and otherwise one of them is fetched at each step.
class PrefetchLaterRows {
 public:
  template <class Scalar>
  explicit PrefetchLaterRows(View<const Scalar> a)
      : stride_(a.col_stride == 1 ? a.row_stride * sizeof(Scalar) : 0),
        first_(a.col_stride == 1 ? tile::kRows * stride_ : 192) {}

  void operator()(const void* a) { packs::prefetch(a, first_ + step_++ % tile::kRows * stride_); }

 private:
  std::size_t stride_, first_, step_ = 0;
};

// A last strip one register wide would run at half speed, so the last two share their columns.
template <class Scalar>
Index strip_width(Index cols_left) {
  const bool uneven = tile::kPacks > 2 && ceil_div(cols_left, kLanes<Scalar>) == tile::kPacks + 1;
  return std::min(cols_left, kStrip<Scalar> - (uneven ? kLanes<Scalar> : 0));
}

template <class Scalar>
Scalar* workspace() {
  thread_local Vector<Scalar> space(kBlockBytes / sizeof(Scalar) +
                                    compact_size(kPackedRows, kDepth));
  return space.data();
}

// One thread's share, at most kBlockCols wide.
template <class Scalar, class Stored>
void run_block(const Job<Scalar, Stored>& job) {
  constexpr bool kRounds = !std::is_same_v<Scalar, Stored>;
  const Index rows = job.out.rows, cols = job.out.cols, depth = job.a.cols;
  const Index padded = round_up(cols, kLanes<Scalar>);
  const bool skinny = cols <= 2 * kStrip<Scalar>, one_strip = cols <= kStrip<Scalar>;
  const bool scattered = job.a.col_stride * sizeof(Stored) > 256 && depth > 2 * kStreams;
  const bool packs_a = kRounds || (scattered && !skinny);
  const bool packs_b = kRounds || job.b.col_stride != 1 || cols != padded ||
                       (job.b.row_stride > 2 * kStrip<Scalar> && rows > 4 * tile::kRows);
  const bool streams = (scattered && !packs_a) || (!packs_b && job.b.row_stride > kDepth);
  const bool is_distant = job.a.col_stride == 1 && rows * depth * sizeof(Stored) > kBlockBytes;
  const Index most = streams ? kStreams : one_strip && !packs_a ? 4 * kDepth : kDepth;
  const Index step = ceil_div(depth, ceil_div(depth, most));
  Scalar* const packed_b = workspace<Scalar>();
  Scalar* const packed_a = packed_b + kBlockBytes / sizeof(Scalar);

  for (Index inner = 0; inner < depth; inner += step) {
    const Index length = std::min(step, depth - inner);
    for (Index col = 0, width; packs_b && col < cols; col += width) {
      width = strip_width<Scalar>(cols - col);
      pack(job.b.block(inner, col, length, width), packed_b + col * length,
           round_up(width, kLanes<Scalar>));
    }
    for (Index first = 0; first < rows; first += kPackedRows) {
      const Index height = std::min(kPackedRows, rows - first);
      if (first + height + job.reach <= 0) continue;
      const View<const Stored> stored = job.a.block(first, inner, height, length);
      const View<const Scalar> a = [&] {
        if constexpr (!kRounds) {
          if (!packs_a) return stored;
        }
        return compact(stored, packed_a);
      }();
      const Index stride = one_strip ? height : tile::kRows;
      for (Index row = 0; row < height; row += stride) {
        const Index count = std::min(stride, height - row);
        const Index end = std::min(cols, first + row + count + job.reach);
        for (Index col = 0, width; col < end; col += width) {
          width = strip_width<Scalar>(cols - col);
          tile::Product<Scalar> product{a.middle_rows(row, count),
                                        packed_b + col * length,
                                        round_up(width, kLanes<Scalar>),
                                        job.out.block(first + row, col, count, width),
                                        job.scale,
                                        inner == 0 ? job.keep : 1};
          if constexpr (!kRounds) {
            if (!packs_b) product.b = &job.b(inner, col), product.b_stride = job.b.row_stride;
          }
          if (!packs_a && (scattered || (is_distant && col == 0))) {
            tile::compute_rows(product, PrefetchLaterRows(a));
          } else {
            tile::compute_rows(product, tile::NoPrefetch{});
          }
        }
      }
    }
  }
}

// Splits the result among tasks. Its tiles are the same however many there are.
template <class Scalar, class Stored>
void run_split_by_result(Context& context, const Job<Scalar, Stored>& job, double work) {
  const Index rows = job.out.rows, cols = job.out.cols;
  const Index width = round_up(ceil_div(cols, ceil_div(cols, kBlockCols<Scalar>)), kStrip<Scalar>);
  const Index across = ceil_div(cols, width);
  const Index wanted = std::clamp<Index>(static_cast<Index>(work / kTaskWork), 1, 8);
  const Index down = std::max(ceil_div(wanted, across), ceil_div(rows, 8 * kPackedRows));
  const Index height = round_up(ceil_div(rows, down), tile::kRows);
  const auto run_task = [&](Index task, int) {
    const Index row = task / across * height, col = task % across * width;
    const auto part = job.part(row, col, std::min(height, rows - row), std::min(width, cols - col));
    if (part.out.rows + part.reach > 0) run_block(part);
  };
  const Index tasks = ceil_div(rows, height) * across;
  if (wanted > 1) return context.for_each(tasks, run_task);
  for (Index task = 0; task < tasks; ++task) run_task(task, 0);
}

template <class Scalar, class Stored>
void run(Context& context, const Job<Scalar, Stored>& job) {
  const Index rows = job.out.rows, cols = job.out.cols, depth = job.a.cols;
  const double work = static_cast<double>(rows) * round_up(cols, kLanes<Scalar>) * depth;
  if (work > kCheckpointWork) {
    const auto [first, second] = job.halves();
    run(context, first);
    context.checkpoint();
    return run(context, second);
  }
  // A small result of a long sum is split along the sum, so that each operand is read once.
  const Index slices = std::min({static_cast<Index>(work / kTaskWork), depth / std::max(rows, cols),
                                 depth / kDepth, (Index{1} << 22) / (rows * cols), Index{16}}) &
                       ~1;
  if (slices == 0) return run_split_by_result(context, job, work);

  std::vector<RowMatrix<Scalar>> partial(slices);
  context.for_each(slices, [&](Index slice, int) {
    const Index begin = depth * slice / slices, length = depth * (slice + 1) / slices - begin;
    partial[slice].setZero(rows, cols);
    const Index step = cols > kBlockCols<Scalar> ? kDepth : length;
    for (Index inner = begin; inner < begin + length; inner += step) {
      const Index count = std::min(step, begin + length - inner);
      run_split_by_result(context, job.terms(inner, count, partial[slice], 1), 0);
    }
  });
  for (Index slice = 1; slice < slices; ++slice) partial[0] += partial[slice];
  tile::store_irregular(partial[0].data(), cols, job.out, job.keep);
}

// Rough cycles for out = a·b with registers laid along the rows of b and out.
template <class Scalar>
double cost(View<const Scalar> b, View<Scalar> out) {
  const double rows = out.rows, depth = b.rows, registers = ceil_div(out.cols, kLanes<Scalar>);
  const double packing = depth * (b.col_stride == 1 ? 2 * registers : 5 * registers);
  const double storing = out.col_stride == 1 ? 0 : 1.5 * rows * out.cols * (1 + depth / kDepth);
  return rows * depth * std::max(registers, 1.2) / 2 + packing + storing;
}

}  // namespace

template <class Scalar>
void multiply(Context& context, View<const Scalar> a, View<const Scalar> b, View<Scalar> out,
              Scalar scale, Scalar keep) {
  if (out.rows == 0 || out.cols == 0) return;
  if (a.cols == 0) {
    for (Index row = 0; row < out.rows; ++row) {
      for (Index col = 0; col < out.cols; ++col) {
        out(row, col) = keep == 0 ? 0 : keep * out(row, col);
      }
    }
  } else if (cost(b, out) <= cost(a.transposed(), out.transposed())) {
    run<Scalar, Scalar>(context, {a, b, out, scale, keep, out.cols});
  } else {
    run<Scalar, Scalar>(context,
                        {b.transposed(), a.transposed(), out.transposed(), scale, keep, out.rows});
  }
}

template <class Scalar>
void multiply_in_place(Context& context, View<Scalar> block, View<const Scalar> factor) {
  const Index cols = block.cols;
  const RowMatrix<Scalar> by_rows = to_rows<Scalar>(factor);
  const auto run_rows = [&](Index begin, Index end, int) {
    Context serial;
    Vector<Scalar> copy(compact_size(kDepth, cols));
    for (Index row = begin; row < end; row += kDepth) {
      const View<Scalar> part = block.middle_rows(row, std::min(kDepth, end - row));
      multiply<Scalar>(serial, compact<Scalar, Scalar>(part, copy.data()), by_rows,
                       part.middle_cols(0, factor.cols));
    }
  };
  const Index grain = static_cast<Index>(kTaskWork) / (cols * cols + 64) + 1;
  context.for_chunks(block.rows, round_up(grain, kDepth), run_rows);
}

template <class Scalar, class Stored>
Matrix<Scalar> gram(Context& context, View<const std::type_identity_t<Stored>> a) {
  Matrix<Scalar> result = Matrix<Scalar>::Zero(a.cols, a.cols);
  if (a.rows == 0 || a.cols == 0) return result;
  run<Scalar, Stored>(context, {a.transposed(), a, result.transpose(), 1, 0, 0});
  result.template triangularView<Eigen::StrictlyLower>() = result.transpose();
  return result;
}

template void multiply(Context&, View<const float>, View<const float>, View<float>, float, float);
template void multiply(Context&, View<const double>, View<const double>, View<double>, double,
                       double);
template void multiply_in_place(Context&, View<float>, View<const float>);
template void multiply_in_place(Context&, View<double>, View<const double>);
template Matrix<float> gram<float>(Context&, View<const float>);
template Matrix<float> gram<float, double>(Context&, View<const double>);
template Matrix<double> gram<double>(Context&, View<const double>);

}  // namespace malocate
