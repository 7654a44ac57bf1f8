#include "normal/normal.hpp"

#include <numeric>
#include <span>
#include <stdexcept>
#include <utility>

#include "linalg/dense.hpp"

namespace malocate::normal {
namespace {

// The fit stops once the filled cells move by this share of their variance.
constexpr double kTolerance = 3e-3;
constexpr int kMostRounds = 100;
// The prior is worth this many rows for each column.
constexpr double kPriorRows = 0.5;
// Keeps the covariance invertible where columns repeat each other.
constexpr double kJitter = 1e-10;
// Each task sums a matrix of its own, so they are few.
constexpr Index kMostTasks = 8, kLeastCellsPerTask = 1 << 14;

// Gauss–Jordan elimination, which needs no pivoting on a positive definite matrix.
void invert(Eigen::Ref<RowMatrix<double>> matrix) {
  const Index size = matrix.rows();
  for (Index k = 0; k < size; ++k) {
    double* const pivot = &matrix(k, 0);
    const double scale = 1 / std::exchange(pivot[k], 1.0);
    for (Index j = 0; j < size; ++j) pivot[j] *= scale;
    for (Index i = 0; i < size; ++i) {
      if (i == k) continue;
      double* const row = &matrix(i, 0);
      const double factor = row[k], kept = -factor * scale;
      for (Index j = 0; j < size; ++j) row[j] -= factor * pivot[j];
      row[k] = kept;
    }
  }
}

// A table being filled. Rows with the same gaps are visited together, and share one inverse.
class Filling {
 public:
  struct Sums {
    // The covariances of the gaps; and the squares of their moves, in those variances.
    RowMatrix<double> doubt;
    double moves = 0;
  };

  explicit Filling(Table table) : values(table), starts_{0}, order_(table.rows()) {
    for (auto row : values.rowwise()) {
      for (std::int32_t col = 0; col < row.size(); ++col) {
        if (std::isnan(row[col])) gaps_.push_back(col), row[col] = 0;
      }
      starts_.push_back(gaps_.size());
    }
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::stable_sort(order_, std::ranges::lexicographical_compare,
                             [&](Index row) { return gaps_of(row); });
  }

  Index gaps() const { return std::ssize(gaps_); }

  // Moves each gap to its expected value.
  Sums update(Context& context, const Normal& normal) {
    const Index width = values.cols();
    const Index tasks = std::clamp<Index>(values.size() / kLeastCellsPerTask, 1, kMostTasks);
    const Vector<double> pull = normal.precision * normal.mean;
    std::vector<Sums> sums(tasks, {RowMatrix<double>::Zero(width, width)});
    context.for_each(tasks, [&](Index task, int) {
      const Index begin = task * values.rows() / tasks, end = (task + 1) * values.rows() / tasks;
      update_rows(std::span(order_).subspan(begin, end - begin), normal, pull, sums[task]);
    });
    for (const Sums& part : std::span(sums).subspan(1)) {
      sums[0].doubt += part.doubt, sums[0].moves += part.moves;
    }
    return std::move(sums[0]);
  }

  RowMatrix<double> values;

 private:
  std::span<const std::int32_t> gaps_of(Index row) const {
    return {gaps_.data() + starts_[row], gaps_.data() + starts_[row + 1]};
  }

  void update_rows(std::span<const Index> rows, const Normal& normal, const Vector<double>& pull,
                   Sums& sums) {
    Vector<double> scratch(normal.precision.size()), slopes(values.cols());
    for (auto row = rows.begin(); row != rows.end();) {
      const auto gaps = gaps_of(*row);
      const Index size = std::ssize(gaps);
      Eigen::Map<RowMatrix<double>> covariance(scratch.data(), size, size);
      covariance = normal.precision(gaps, gaps);
      invert(covariance);
      double count = 0;
      for (; row != rows.end() && std::ranges::equal(gaps_of(*row), gaps); ++row, ++count) {
        for (Index i = 0; i < size; ++i) {
          slopes[i] = pull[gaps[i]] - normal.precision.row(gaps[i]).dot(values.row(*row));
        }
        for (Index i = 0; i < size; ++i) {
          const double move = covariance.row(i).dot(slopes.head(size));
          values(*row, gaps[i]) += move;
          sums.moves += move * move / covariance(i, i);
        }
      }
      sums.doubt(gaps, gaps) += count * covariance;
    }
  }

  std::vector<std::int32_t> gaps_;
  std::vector<std::size_t> starts_;
  std::vector<Index> order_;
};

}  // namespace

Normal fit(Context& context, Table table, const Vector<double>& least_noise) {
  const Index width = table.cols();
  if (table.size() == 0 || least_noise.size() != width) {
    throw std::invalid_argument("the table is empty, or does not match least_noise");
  }
  const auto count = static_cast<double>(table.rows());
  const double prior_rows = kPriorRows * static_cast<double>(width);
  Filling filling(table);
  // Gaps start as independent draws around zero.
  Vector<double> noise = (filling.values.colwise().squaredNorm().array() /
                          (count - table.array().isNaN().cast<double>().colwise().sum()).max(1))
                             .transpose();
  Filling::Sums sums{
      (count * noise - filling.values.colwise().squaredNorm().transpose()).asDiagonal(),
      std::numeric_limits<double>::infinity()};
  for (int round = 0;; ++round) {
    context.checkpoint();
    Normal normal{filling.values.colwise().mean(), gram<double>(context, filling.values)};
    RowMatrix<double>& matrix = normal.precision;
    matrix += sums.doubt - count * normal.mean * normal.mean.transpose();
    matrix.diagonal().array() += prior_rows * noise.cwiseMax(least_noise).array() + count * kJitter;
    matrix /= count + prior_rows;
    invert(matrix);
    if (round == kMostRounds || sums.moves <= kTolerance * static_cast<double>(filling.gaps())) {
      return normal;
    }
    noise = matrix.diagonal().cwiseInverse();
    sums = filling.update(context, normal);
  }
}

RowMatrix<double> expect(Context& context, Table table, const Normal& normal) {
  const Index width = table.cols();
  if (normal.mean.size() != width || normal.precision.rows() != width ||
      normal.precision.cols() != width) {
    throw std::invalid_argument("the table does not match the normal");
  }
  Filling filling(table);
  filling.update(context, normal);
  return std::move(filling.values);
}

}  // namespace malocate::normal
