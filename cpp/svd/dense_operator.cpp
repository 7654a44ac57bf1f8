#include <vector>

#include "linalg/blocks.hpp"
#include "svd/operator.hpp"

namespace malocate {
namespace {

constexpr Index kPanelBytes = 256 << 10;  // stays in the second-level cache between two products
constexpr Index kTaskEntries = 1 << 18;
constexpr Index kMaxTasks = 16;

// AᵀA·x = Σ Pᵀ(P·x) over panels P of rows, so that both products share one pass over memory.
template <class Scalar, class Stored>
class DenseNormal final : public Normal<Scalar> {
 public:
  explicit DenseNormal(View<const Stored> matrix)
      : tall_(matrix.rows < matrix.cols ? matrix.transposed() : matrix) {}

  Index size() const override { return tall_.cols; }
  double cost() const override { return 3.0 * tall_.rows * tall_.cols; }
  double forming_cost() const override { return 0.65 * tall_.rows * tall_.cols * tall_.cols; }
  Matrix<Scalar> form(Context& context) override { return gram<Scalar, Stored>(context, tall_); }

  void apply_normal(Context& context, View<const Scalar> x, View<Scalar> out) override {
    const Index height = std::clamp<Index>(kPanelBytes / sizeof(Scalar) / size() / 16, 2, 16) * 16;
    const Index panels = ceil_div(tall_.rows, height);
    const Index most = std::min({tall_.rows * size() / kTaskEntries, tall_.rows / 512, kMaxTasks});
    const Index tasks = std::max<Index>(most & ~1, 1);
    sums_.resize(tasks);
    context.for_each(tasks, [&](Index task, int) {
      Context serial;
      sums_[task].resize(size(), x.cols);
      Vector<Scalar> copy(compact_size(height, size()));
      RowMatrix<Scalar> image(height, x.cols);
      const Index first = panels * task / tasks, last = panels * (task + 1) / tasks;
      for (Index index = first; index < last; ++index) {
        const Index row = index * height, rows = std::min(height, tall_.rows - row);
        const View<const Scalar> panel = compact(tall_.middle_rows(row, rows), copy.data());
        multiply<Scalar>(serial, panel, x, image.topRows(rows));
        multiply<Scalar>(serial, panel.transposed(), image.topRows(rows), sums_[task], 1,
                         index > first);
      }
    });
    add_up<Scalar>(context, sums_, out);
  }

 private:
  View<const Stored> tall_;
  std::vector<RowMatrix<Scalar>> sums_;
};

template <class Scalar>
class DenseOperator final : public Operator<Scalar> {
 public:
  explicit DenseOperator(View<const Scalar> matrix)
      : Operator<Scalar>(matrix.rows, matrix.cols), matrix_(matrix), normal_(matrix) {}

  double cost() const override { return normal_.cost(); }
  double forming_cost() const override { return normal_.forming_cost(); }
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
