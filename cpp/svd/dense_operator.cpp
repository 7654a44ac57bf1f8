#include <cstdint>
#include <optional>
#include <vector>

#include "linalg/blocks.hpp"
#include "linalg/tile.hpp"
#include "svd/operator.hpp"

namespace malocate {
namespace {

constexpr Index kPanelBytes = 128 << 10;  // stays in the second-level cache between two products
constexpr Index kTaskEntries = 1 << 18;
constexpr Index kMaxTasks = 16;
// Integer products pay from two tiles a side. Beyond 1 GB, their copy of the matrix is too dear.
constexpr Index kLeastQuantizedSide = 256, kMostQuantizedEntries = 1 << 29;

template <class Scalar>
View<const Scalar> tall(View<const Scalar> matrix) {
  return matrix.rows < matrix.cols ? matrix.transposed() : matrix;
}

// Walks over the rows after a panel at the pace of that panel's two products, so that waiting for
// memory overlaps with arithmetic. Addresses are integers because they may pass the matrix's end.
class PrefetchNextPanel {
 public:
  template <class Stored>
  PrefetchNextPanel(View<const Stored> panel, Index strips) {
    const bool by_rows = panel.col_stride == 1;
    stride_ = (by_rows ? panel.row_stride : panel.col_stride) * sizeof(Stored);
    step_ = ceil_div(tile::kRows * sizeof(Stored), 2 * strips);
    at_ = reinterpret_cast<std::uintptr_t>(panel.data) +
          panel.rows * panel.row_stride * sizeof(Stored);
    length_ = (by_rows ? panel.cols : panel.rows) * sizeof(Stored);
    end_ = at_ + length_;
  }

  void operator()(const void*) {
    __builtin_prefetch(reinterpret_cast<const void*>(at_), 0, 2);
    if ((at_ += step_) > end_) [[unlikely]] {
      end_ += stride_;
      at_ = end_ - length_;
    }
  }

 private:
  std::uintptr_t at_, end_, step_, length_, stride_;
};

// AᵀA·x = Σ Pᵀ(P·x) over panels P of rows, so that both products share one pass over memory.
template <class Scalar, class Stored>
class DenseNormal final : public Normal<Scalar> {
 public:
  explicit DenseNormal(View<const Stored> matrix) : tall_(tall(matrix)) {}

  Index size() const override { return tall_.cols; }
  double cost() const override { return 2.6 * tall_.rows * tall_.cols; }
  double forming_cost() const override { return 0.65 * tall_.rows * tall_.cols * tall_.cols; }
  Matrix<Scalar> form(Context& context) override { return gram<Scalar, Stored>(context, tall_); }

  // Two registers' worth of arithmetic on each entry hides the wait for main memory.
  Index block_width(Index count) const override {
    const Index line = Normal<Scalar>::block_width(count);
    const bool waits = tall_.rows * size() * sizeof(Stored) > 16 << 20 && count > line;
    return waits ? std::max<Index>(line, 2 * simd::kLanes<Scalar>) : line;
  }

  void apply_normal(Context& context, View<const Scalar> x, View<Scalar> out) override {
    std::vector<RowMatrix<Scalar>> strips;
    for (Index col = 0; col < x.cols; col += tile::kStrip<Scalar>) {
      const Index width = std::min(tile::kStrip<Scalar>, x.cols - col);
      auto& strip = strips.emplace_back(size(), round_up(width, simd::kLanes<Scalar>));
      pack(x.middle_cols(col, width), strip.data(), strip.cols());
    }
    const Index most = std::min({tall_.rows * size() / kTaskEntries, tall_.rows / 512, kMaxTasks});
    const Index tasks = std::max<Index>(most & ~1, 1);
    sums_.resize(tasks);
    context.for_each(tasks, [&](Index task, int) {
      const Index first = tall_.rows * task / tasks, last = tall_.rows * (task + 1) / tasks;
      sums_[task].resize(size(), round_up(x.cols, simd::kLanes<Scalar>));
      sum_over_panels(tall_.middle_rows(first, last - first), strips, sums_[task]);
    });
    add_up<Scalar>(context, sums_, out);
  }

  // Rows spread over the matrix span about what as many leading vectors would.
  double tail_share(Context& context, Index count) const override {
    const Index stride = tall_.rows / count * tall_.row_stride;
    RowMatrix<double> sample =
        to_rows<double, Stored>({tall_.data, count, size(), stride, tall_.col_stride});
    const double total = sample.squaredNorm() / count;
    if (!(total > 1e-200 && total < 1e200)) return 1;
    const Matrix<double> triangle = orthonormalize<double>(context, sample.transpose());
    return triangle.diagonal().tail(ceil_div(count, 16)).cwiseAbs2().maxCoeff() / total;
  }

 private:
  static void sum_over_panels(View<const Stored> rows, std::span<const RowMatrix<Scalar>> strips,
                              View<Scalar> sum) {
    // A panel stored by columns is read in runs of its height, which must not be too short.
    const Index least = rows.col_stride == 1 ? 4 : 8,
                fits = kPanelBytes / sizeof(Scalar) / rows.cols;
    const Index height = std::clamp<Index>(fits / tile::kRows, least, 32) * tile::kRows;
    Vector<Scalar> copy(compact_size(height, rows.cols));
    RowMatrix<Scalar> image(height, tile::kStrip<Scalar>);
    for (Index row = 0; row < rows.rows; row += height) {
      const View<const Stored> stored = rows.middle_rows(row, std::min(height, rows.rows - row));
      const View<const Scalar> panel = [&] {
        if constexpr (std::is_same_v<Scalar, Stored>) {
          if (stored.col_stride == 1) return stored;
        }
        return compact(stored, copy.data());
      }();
      PrefetchNextPanel prefetch(stored, std::ssize(strips));
      Index col = 0;
      for (const RowMatrix<Scalar>& strip : strips) {
        const Index width = strip.cols();
        const View<Scalar> middle(image.data(), panel.rows, width, width, 1);
        tile::compute_rows<Scalar>({panel, strip.data(), width, middle, 1, 0}, prefetch);
        tile::compute_rows<Scalar>({panel.transposed(), middle.data, width,
                                    sum.middle_cols(col, width), 1, Scalar(row > 0)},
                                   prefetch);
        col += width;
      }
    }
  }

  View<const Stored> tall_;
  std::vector<RowMatrix<Scalar>> sums_;
};

template <class Stored>
class QuantizedNormal final : public Normal<float> {
 public:
  explicit QuantizedNormal(View<const Stored> matrix) : tall_(tall(matrix)) {}

  Index size() const override { return tall_.cols; }
  double cost() const override { return 1.3 * tall_.rows * tall_.cols; }
  double forming_cost() const override { return 0.3 * tall_.rows * tall_.cols * tall_.cols; }
  Graininess graininess() const override { return copy_->graininess(); }

  // The copy is so small that products one register wide do not wait for it.
  Index block_width(Index count) const override {
    const Index line = Normal::block_width(count);
    return count > line ? line : simd::kLanes<float>;
  }

  void apply_normal(Context& context, View<const float> x, View<float> out) override {
    if (!copy_) copy_.emplace(tall_.rows, size()).assign(context, tall_);
    copy_->apply_normal(context, x, out);
  }

  // Only as many rows are held at a time as stay in the last cache.
  Matrix<float> form(Context& context) override {
    constexpr Index kHeight = 2048;
    Matrix<float> sum = Matrix<float>::Zero(size(), size());
    copy_.emplace(std::min(kHeight, tall_.rows), size());
    for (Index row = 0; row < tall_.rows; row += kHeight) {
      context.checkpoint();
      copy_->assign(context, tall_.middle_rows(row, std::min(kHeight, tall_.rows - row)));
      copy_->add_gram(context, sum);
    }
    sum.template triangularView<Eigen::StrictlyUpper>() = sum.transpose();
    return sum;
  }

 private:
  View<const Stored> tall_;
  std::optional<QuantizedMatrix> copy_;
};

template <class Scalar>
class DenseOperator final : public Operator<Scalar> {
 public:
  explicit DenseOperator(View<const Scalar> matrix)
      : Operator<Scalar>(matrix.rows, matrix.cols), matrix_(matrix), normal_(matrix) {}

  double cost() const override { return normal_.cost(); }
  Index block_width(Index count) const override { return normal_.block_width(count); }
  double forming_cost() const override { return normal_.forming_cost(); }
  double tail_share(Context& context, Index count) const override {
    return normal_.tail_share(context, count);
  }
  Matrix<Scalar> form(Context& context) override { return normal_.form(context); }

  void apply_normal(Context& context, View<const Scalar> x, View<Scalar> out) override {
    normal_.apply_normal(context, x, out);
  }

  void apply(Context& context, bool transposed, View<const Scalar> x, View<Scalar> out) override {
    multiply(context, transposed ? matrix_.transposed() : matrix_, x, out);
  }

  std::unique_ptr<Normal<float>> rounded(Context&) const override {
    return std::make_unique<DenseNormal<float, Scalar>>(matrix_);
  }

  std::unique_ptr<Normal<float>> quantized() const override {
    const bool pays = QuantizedMatrix::is_supported() && this->size() >= kLeastQuantizedSide &&
                      this->rows * this->cols <= kMostQuantizedEntries;
    return pays ? std::make_unique<QuantizedNormal<Scalar>>(matrix_) : nullptr;
  }

 private:
  View<const Scalar> matrix_;
  DenseNormal<Scalar, Scalar> normal_;
};

}  // namespace

template <class Scalar>
std::unique_ptr<Operator<Scalar>> dense_operator(View<const Scalar> matrix) {
  return std::make_unique<DenseOperator<Scalar>>(matrix);
}

template std::unique_ptr<Operator<float>> dense_operator(View<const float>);
template std::unique_ptr<Operator<double>> dense_operator(View<const double>);

}  // namespace malocate
