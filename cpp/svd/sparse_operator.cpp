// Sparse products on blocks one or two cache lines wide. A "line" of the matrix is a row or a
// column, whichever is compressed: gathering along lines gives one product, and scattering gives
// its transpose, so the matrix is never converted.
#include <algorithm>
#include <array>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "linalg/blocks.hpp"
#include "linalg/packs.hpp"
#include "svd/tiled_normal.hpp"

namespace malocate {
namespace {

using simd::kLanes;
using simd::Pack;

constexpr Index kTaskEntries = 1 << 15;
// A scattering task has its own sums to clear and add up, which this many entries for each repay.
constexpr Index kEntriesPerSum = 96;
// From this many entries, a second thread is worth its sums however large they are.
constexpr Index kThreadedScatter = 1 << 18;
// An entry's random access, in multiply-adds of a dense product.
constexpr double kEntryCost = 5;

template <class Scalar, class Integer>
void validate(const Compressed<Scalar, Integer>& sparse) {
  const auto require = [](bool holds, const char* fault) {
    if (!holds)
      throw std::invalid_argument(std::string("the sparse matrix is malformed: ") + fault);
  };
  const auto& starts = sparse.starts;
  require(std::ssize(starts) == sparse.lines() + 1, "indptr does not match its shape");
  require(starts.front() == 0 && std::is_sorted(starts.begin(), starts.end()),
          "indptr does not rise from 0");
  require(starts.back() <= std::min(std::ssize(sparse.indices), std::ssize(sparse.values)),
          "indptr points past the end of indices or data");
  Integer least = 0, most = 0;
  for (const Integer index : sparse.indices.first(starts.back())) {
    least = std::min(least, index);
    most = std::max(most, index);
  }
  require(least == 0 && most < (sparse.by_rows ? sparse.cols : sparse.rows),
          "an index is out of range");
}

// One line of the matrix, against a block whose rows are Packs aligned registers.
template <class Scalar, class Integer, int Packs>
struct Line {
  using Row = std::array<Pack<Scalar>, Packs>;
  static constexpr Index kWidth = Packs * kLanes<Scalar>;

  const Integer* indices;
  const Scalar* values;
  Index length;

  Row gather(const Scalar* block) const {
    // Independent sums hide the latency of an addition.
    constexpr int kChains = Packs <= 2 ? 4 : 1;
    Row sums[kChains] = {};
    const auto add = [&](Row& sum, Index entry) {
      const Scalar* from = block + indices[entry] * kWidth;
      for (int p = 0; p < Packs; ++p)
        sum[p] += values[entry] * simd::load(from + p * kLanes<Scalar>);
    };
    Index entry = 0;
    for (; entry + kChains <= length; entry += kChains) {
      for (int chain = 0; chain < kChains; ++chain) add(sums[chain], entry + chain);
    }
    for (; entry < length; ++entry) add(sums[0], entry);
    for (int chain = 1; chain < kChains; ++chain) {
      for (int p = 0; p < Packs; ++p) sums[0][p] += sums[chain][p];
    }
    return sums[0];
  }

  void scatter(const Row row, Scalar* block) const {
    const Integer* const end = indices + length;
    const Scalar* value = values;
    for (const Integer* index = indices; index != end; ++index) {
      Scalar* to = block + *index * kWidth;
      const Scalar weight = *value++;
      for (int p = 0; p < Packs; ++p, to += kLanes<Scalar>) {
        simd::store(to, simd::load(to) + weight * row[p]);
      }
    }
  }
};

template <class Scalar, class Integer>
class SparseOperator final : public Operator<Scalar> {
 public:
  SparseOperator(const Compressed<Scalar, Integer>& sparse, View<const Scalar> left,
                 View<const Scalar> right)
      : Operator<Scalar>(sparse.rows, sparse.cols), sparse_(sparse), left_(left), right_(right) {}

  // A copy in this precision, which shares the indices.
  template <class Stored>
  SparseOperator(Context& context, const Compressed<Stored, Integer>& sparse,
                 View<const Stored> left, View<const Stored> right)
      : Operator<Scalar>(sparse.rows, sparse.cols),
        own_values_(large_matrix<Scalar>(sparse.starts.back(), 1)),
        own_left_(to_rows<Scalar>(left)),
        own_right_(to_rows<Scalar>(right)),
        sparse_{sparse.rows,    sparse.cols,
                sparse.by_rows, sparse.starts,
                sparse.indices, std::span<const Scalar>(own_values_.data(), own_values_.size())},
        left_(own_left_),
        right_(own_right_) {
    context.for_chunks(entries(), 16 * kTaskEntries, [&](Index begin, Index end, int) {
      packs::copy(&sparse.values[begin], end - begin, own_values_.data() + begin);
    });
  }

  double cost() const override {
    const Index sides = this->rows + this->cols;
    return 2 * (kEntryCost * (entries() + 2 * sides) + sides * left_.cols);
  }

  void apply(Context& context, bool transposed, View<const Scalar> x, View<Scalar> out) override {
    const bool gathers = sparse_.by_rows != transposed;
    sweep(context, gathers, !gathers, x, out);
    if (left_.cols == 0) return;
    const auto weights = product(context, (transposed ? left_ : right_).transposed(), x);
    multiply<Scalar>(context, transposed ? right_ : left_, weights, out, 1, 1);
  }

  void apply_normal(Context& context, View<const Scalar> x, View<Scalar> out) override {
    if constexpr (std::is_same_v<Scalar, float>) {
      if (!tiled_) tiled_ = tiled(context);
      if (tiled_) return tiled_->apply_normal(context, x, out);
    }
    const bool is_fused = sparse_.by_rows != this->is_wide() && left_.cols == 0;
    if (is_fused) return sweep(context, true, true, x, out);
    Operator<Scalar>::apply_normal(context, x, out);
  }

  std::unique_ptr<Normal<float>> rounded(Context& context) const override {
    if (auto normal = tiled(context)) return normal;
    return std::make_unique<SparseOperator<float, Integer>>(context, sparse_, left_, right_);
  }

 private:
  static constexpr Index kNarrow = 64 / sizeof(Scalar);

  Index entries() const { return sparse_.entries(); }

  std::unique_ptr<Normal<float>> tiled(Context& context) const {
    return left_.cols == 0 ? tiled_normal(context, sparse_) : nullptr;
  }

  // Tasks take equal shares of the entries, however skewed the lines.
  Index first_line(Index task, Index tasks) const {
    if (task == tasks) return sparse_.lines();
    const auto& starts = sparse_.starts;
    return std::lower_bound(starts.begin(), starts.end(), entries() * task / tasks) -
           starts.begin();
  }

  // Each line takes a row by gathering or from x, and scatters it or writes it to out.
  void sweep(Context& context, bool gathers, bool scatters, View<const Scalar> x,
             View<Scalar> out) {
    constexpr int kPacks = kNarrow / kLanes<Scalar>;
    for (Index col = 0; col < x.cols; col += 2 * kNarrow) {
      const Index width = std::min(2 * kNarrow, x.cols - col);
      (this->*(width > kNarrow ? &SparseOperator::sweep_panel<2 * kPacks>
                               : &SparseOperator::sweep_panel<kPacks>))(
          context, gathers, scatters, x.middle_cols(col, width), out.middle_cols(col, width));
    }
  }

  template <int Packs>
  void sweep_panel(Context& context, bool gathers, bool scatters, View<const Scalar> x,
                   View<Scalar> out) {
    using Kernel = Line<Scalar, Integer, Packs>;
    const Scalar* source = x.data;
    if (gathers && (x.cols != Kernel::kWidth || x.row_stride != Kernel::kWidth)) {
      padded_.resize(x.rows, Kernel::kWidth);
      if (x.cols < Kernel::kWidth) padded_.setZero();
      pack(x, padded_.data(), Kernel::kWidth);
      source = padded_.data();
    }
    const Index least = entries() < kThreadedScatter ? 1 : 2;
    const Index repaid =
        scatters ? std::clamp<Index>(entries() / kEntriesPerSum / out.rows, least, 16) : 64;
    const Index tasks = std::max<Index>(std::min(entries() / kTaskEntries, repaid) & ~1, 1);
    const bool in_place = tasks == 1 && out.cols == Kernel::kWidth && out.row_stride == out.cols;
    if (scatters) sums_.resize(tasks);
    context.for_each(tasks, [&](Index task, int) {
      Scalar* sums = out.data;
      if (scatters) {
        if (!in_place) sums_[task].resize(out.rows, Kernel::kWidth), sums = sums_[task].data();
        std::fill_n(sums, out.rows * Kernel::kWidth, 0);
      }
      const Index last = first_line(task + 1, tasks);
      for (Index i = first_line(task, tasks); i < last; ++i) {
        const Index start = sparse_.starts[i];
        const Kernel line{sparse_.indices.data() + start, sparse_.values.data() + start,
                          sparse_.starts[i + 1] - start};
        typename Kernel::Row row{};
        const auto lanes = [&](int p) {
          return std::clamp<Index>(x.cols - p * kLanes<Scalar>, 0, kLanes<Scalar>);
        };
        if (gathers) row = line.gather(source);
        for (int p = 0; p < Packs && !gathers; ++p) {
          row[p] = packs::load_first(&x(i, 0) + p * kLanes<Scalar>, lanes(p));
        }
        if (scatters) line.scatter(row, sums);
        for (int p = 0; p < Packs && !scatters; ++p) {
          packs::store_first(&out(i, 0) + p * kLanes<Scalar>, row[p], lanes(p));
        }
      }
    });
    if (scatters && !in_place) add_up<Scalar>(context, sums_, out);
  }

  RowMatrix<Scalar> own_values_, own_left_, own_right_;
  Compressed<Scalar, Integer> sparse_;
  View<const Scalar> left_, right_;
  RowMatrix<Scalar> padded_;
  std::vector<RowMatrix<Scalar>> sums_;
  std::unique_ptr<Normal<float>> tiled_;
};

}  // namespace

template <class Scalar, class Integer>
std::unique_ptr<Operator<Scalar>> sparse_operator(const Compressed<Scalar, Integer>& sparse,
                                                  View<const Scalar> left,
                                                  View<const Scalar> right) {
  validate(sparse);
  return std::make_unique<SparseOperator<Scalar, Integer>>(sparse, left, right);
}

#define MALOCATE_INSTANTIATE(Scalar, Integer)                 \
  template std::unique_ptr<Operator<Scalar>> sparse_operator( \
      const Compressed<Scalar, Integer>&, View<const Scalar>, View<const Scalar>)
MALOCATE_INSTANTIATE(float, std::int32_t);
MALOCATE_INSTANTIATE(float, std::int64_t);
MALOCATE_INSTANTIATE(double, std::int32_t);
MALOCATE_INSTANTIATE(double, std::int64_t);

}  // namespace malocate
