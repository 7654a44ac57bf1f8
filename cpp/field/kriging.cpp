#include "field/kriging.hpp"

#include <algorithm>
#include <numbers>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "bayes/lanes.hpp"

namespace malocate::field {
namespace {

using bayes::broadcast, bayes::in_triangle, bayes::kLanes, bayes::Pack;

constexpr Index kNeighbours = 16;
// Beyond this distance the covariance is below a thousandth.
constexpr float kHorizon = 9;
constexpr Index kDirections = 6, kMostColumns = 2;
// Keeps the weighted sums within float32.
constexpr float kMostLogOdds = 40;
// Their product stays within float32.
constexpr Index kPivotsPerLog = 8;
constexpr Index kCellsPerTask = 256, kCellsPerCheckpoint = 1 << 16;

struct Neighbour {
  float square, down, across;
  std::int64_t cell;
};

// Finds the nearest known cells within a radius that starts from the last cell's, and doubles.
class Search {
 public:
  Search(const Known& known, const Kernel& kernel)
      : known_(known), per_row_(1 / kernel.reach[0]), per_col_(1 / kernel.reach[1]) {
    const auto& cols = known.positions[1];
    radius_ = static_cast<float>((cols.back() - cols.front() + 1) * per_col_ / cols.size());
  }

  std::span<const Neighbour> around(Index row, Index col) {
    for (radius_ = std::min(radius_, kHorizon);; radius_ = std::min(2 * radius_, kHorizon)) {
      count_ = 0, limit_ = radius_ * radius_;
      scan(row, col, 0);
      for (const Index step : {-1, 1}) {
        for (Index at = row + step; at >= 0 && at < std::ssize(known_.positions[0]); at += step) {
          const double down = (known_.positions[0][at] - known_.positions[0][row]) * per_row_;
          if (!(down * down <= limit_)) break;
          scan(at, col, static_cast<float>(down));
        }
      }
      if (count_ == kNeighbours || radius_ == kHorizon) break;
    }
    radius_ = 1.1f * std::sqrt(limit_) + 1e-9f;
    return {found_, static_cast<std::size_t>(count_)};
  }

 private:
  void scan(Index row, Index col, float down) {
    const std::int64_t* const cols = known_.cols.data();
    const Index begin = known_.starts[row], end = known_.starts[row + 1];
    if (begin == end) return;
    Index middle = begin;  // a binary search without branches
    for (Index length = end - begin; length > 1; length -= length / 2) {
      middle += cols[middle + length / 2] <= col ? length / 2 : 0;
    }
    middle += cols[middle] <= col;
    const auto offer = [&](Index cell) {
      const auto& places = known_.positions[1];
      const auto across = static_cast<float>((places[cols[cell]] - places[col]) * per_col_);
      const Neighbour next{down * down + across * across, down, across, cell};
      if (!(next.square <= limit_)) return false;
      insert(next);
      return true;
    };
    for (Index cell = middle - 1; cell >= begin && offer(cell);) --cell;
    for (Index cell = middle; cell < end && offer(cell);) ++cell;
  }

  // Ties keep the order of the scan, which the radius does not change.
  void insert(const Neighbour& next) {
    Index at = count_;
    for (; at > 0 && found_[at - 1].square > next.square; --at) found_[at] = found_[at - 1];
    found_[at] = next;
    count_ = std::min(count_ + 1, kNeighbours);
    if (count_ == kNeighbours) limit_ = found_[kNeighbours - 1].square;
  }

  const Known& known_;
  const double per_row_, per_col_;
  float radius_, limit_ = 0;
  Neighbour found_[kNeighbours + 1];
  Index count_ = 0;
};

using Column = std::array<Pack, kNeighbours>;

// The neighbours of one cell in each lane.
struct Batch {
  Pack down[kNeighbours] = {}, across[kNeighbours] = {}, present[kNeighbours] = {};
  Pack nuggets[kNeighbours] = {};
  std::int64_t cells[kNeighbours][kLanes] = {};
  // The most neighbours in any lane.
  Index size = 0;
};

// A metric of unit determinant: distance² = down²·[0] + down·across·[1] + across²·[2].
using Shape = std::array<float, 3>;

std::vector<Shape> shapes_of(const Kernel& kernel) {
  std::vector<Shape> shapes{{1, 0, 1}};
  for (Index at = 0; kernel.elongation > 1 && at < kDirections; ++at) {
    const float angle = 2 * std::numbers::pi_v<float> * static_cast<float>(at) / kDirections;
    const float inverse = 1 / kernel.elongation;
    const float mean = (kernel.elongation + inverse) / 2, half = (kernel.elongation - inverse) / 2;
    shapes.push_back(
        {mean + half * std::cos(angle), 2 * half * std::sin(angle), mean - half * std::cos(angle)});
  }
  return shapes;
}

// The process under one shape, given a batch's neighbours.
class Conditional {
 public:
  Conditional(const Batch& batch, const Kernel& kernel, const Shape& shape)
      : size_(batch.size), variance_(1 + kernel.spike) {
    const auto covariance = [&](Pack down, Pack across) {
      const Pack distance =
          bayes::sqrt(down * (shape[0] * down + shape[1] * across) + shape[2] * across * across);
      return (1 + kernel.smoothness * distance) * bayes::exp(-distance);
    };
    for (Index i = 0; i < size_; ++i) {
      for (Index j = 0; j < i; ++j) {
        factor_[in_triangle(i, j)] =
            batch.present[i] *
            covariance(batch.down[i] - batch.down[j], batch.across[i] - batch.across[j]);
      }
      factor_[in_triangle(i, i)] = variance_ + batch.nuggets[i];
      const auto is_same = (batch.down[i] == 0) & (batch.across[i] == 0) & (i == 0 ? -1 : 0);
      weights_[i] = batch.present[i] *
                    (is_same ? broadcast(variance_) : covariance(batch.down[i], batch.across[i]));
    }
    bayes::factorise_lanes(factor_, size_);
    bayes::forward_lanes(factor_, size_, weights_.data());
  }

  Pack doubt() const { return bayes::max(variance_ - dot(weights_, weights_), Pack{}); }

  // The predicted value, and the whitened square of the neighbours' `values`.
  std::pair<Pack, Pack> predict(Column values) const {
    bayes::forward_lanes(factor_, size_, values.data());
    return {dot(weights_, values), dot(values, values)};
  }

  // Of `count` values with that square, under the variance that suits them best.
  Pack log_likelihood(Pack count, Pack square) const {
    Pack sum = -count / 2 * bayes::log(square + 1e-20f), product = broadcast(1);
    for (Index i = 0; i < size_; ++i) {
      product *= factor_[in_triangle(i, i)];
      if ((size_ - 1 - i) % kPivotsPerLog == 0)
        sum += bayes::log(std::exchange(product, broadcast(1)));
    }
    return sum;
  }

 private:
  static Pack dot(const Column& a, const Column& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), Pack{});
  }

  const Index size_;
  const float variance_;
  Pack factor_[in_triangle(kNeighbours, 0)];
  Column weights_{};
};

// Averages over the shapes, each weighted by how well it explains the neighbours' first values.
void solve(const Batch& batch, const Known& known, const Kernel& kernel,
           std::span<const Shape> shapes, Index first, Index count, Kriged& out) {
  const Index columns = known.values.cols();
  Column values[kMostColumns] = {};
  Pack present{};
  for (Index i = 0; i < batch.size; ++i) {
    present += batch.present[i];
    for (Index lane = 0; lane < count; ++lane) {
      for (Index column = 0; column < columns && batch.present[i][lane]; ++column) {
        values[column][i][lane] = known.values(batch.cells[i][lane], column);
      }
    }
  }
  Pack means[kMostColumns] = {}, doubt{}, energy{}, total{}, first_likelihood{};
  for (const Shape& shape : shapes) {
    const Conditional given(batch, kernel, shape);
    const auto [mean, square] = given.predict(values[0]);
    const Pack likelihood = shapes.size() > 1 ? given.log_likelihood(present, square) : Pack{};
    if (&shape == shapes.data()) first_likelihood = likelihood;
    const Pack weight =
        bayes::exp(bayes::min(likelihood - first_likelihood, broadcast(kMostLogOdds)));
    total += weight, doubt += weight * given.doubt(), energy += weight * square;
    for (Index column = 0; column < columns; ++column) {
      means[column] += weight * (column == 0 ? mean : given.predict(values[column]).first);
    }
  }
  for (Index lane = 0; lane < count; ++lane) {
    for (Index column = 0; column < columns; ++column) {
      out.means(first + lane, column) = means[column][lane] / total[lane];
    }
    out.doubts[first + lane] = doubt[lane] / total[lane];
    out.energies[first + lane] = energy[lane] / total[lane] / std::max(present[lane], 1.0f);
  }
}

void check(const Known& known, const Kernel& kernel, std::span<const std::int64_t> rows,
           std::span<const std::int64_t> cols) {
  const auto inside = [&](std::span<const std::int64_t> lines, int side) {
    const auto size = known.positions[side].size();
    return size > 0 && std::ranges::all_of(lines, [&](std::size_t line) { return line < size; });
  };
  if (!(inside(rows, 0) && inside(cols, 1) && inside(known.cols, 1) && rows.size() == cols.size() &&
        known.starts.size() == known.positions[0].size() + 1 && known.starts.front() == 0 &&
        std::ranges::is_sorted(known.starts) && known.starts.back() == std::ssize(known.cols) &&
        known.values.rows() == std::ssize(known.cols) &&
        known.weights.size() == known.cols.size() && known.values.cols() > 0 &&
        known.values.cols() <= kMostColumns && kernel.reach[0] >= 0 && kernel.reach[1] > 0)) {
    throw std::invalid_argument("the cells do not match the field");
  }
}

}  // namespace

Kriged krige(Context& context, const Known& known, const Kernel& kernel,
             std::span<const std::int64_t> rows, std::span<const std::int64_t> cols) {
  check(known, kernel, rows, cols);
  const Index size = std::ssize(rows);
  const std::vector<Shape> shapes = shapes_of(kernel);
  Kriged out{RowMatrix<double>(size, known.values.cols()), Vector<double>(size),
             Vector<double>(size)};
  for (Index done = 0; done < size; done += kCellsPerCheckpoint) {
    context.checkpoint();
    const Index part = std::min(kCellsPerCheckpoint, size - done);
    context.for_chunks(part, kCellsPerTask, [&](Index begin, Index end, int) {
      Search search(known, kernel);
      for (Index first = done + begin; first < done + end; first += kLanes) {
        const Index count = std::min(kLanes, done + end - first);
        Batch batch;
        for (Index lane = 0; lane < count; ++lane) {
          Index i = 0;
          for (const Neighbour& near : search.around(rows[first + lane], cols[first + lane])) {
            batch.down[i][lane] = near.down, batch.across[i][lane] = near.across;
            batch.nuggets[i][lane] = kernel.nugget / known.weights[near.cell];
            batch.present[i][lane] = 1, batch.cells[i++][lane] = near.cell;
          }
          batch.size = std::max(batch.size, i);
        }
        solve(batch, known, kernel, shapes, first, count, out);
      }
    });
  }
  return out;
}

}  // namespace malocate::field
