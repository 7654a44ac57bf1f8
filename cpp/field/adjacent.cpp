#include "field/adjacent.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace malocate::field {
namespace {

using Bins = Eigen::Array<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Eigen::ArrayXf tamed(std::span<const double> values) {
  const Eigen::Map<const Eigen::ArrayXd> given(values.data(), std::ssize(values));
  const double scale = given.abs().mean();
  Eigen::ArrayXf out = (given / (scale > 0 ? scale : 1)).cast<float>().tanh();
  return out -= out.mean();
}

Eigen::RowVector3d sums_of(const Bins& products) {
  return {products.sum(), products.square().sum(), products.abs().sum()};
}

}  // namespace

RowMatrix<double> adjacent_sums(std::span<const std::int64_t> rows,
                                std::span<const std::int64_t> cols,
                                std::span<const double> straight, std::span<const double> diagonal,
                                std::array<Index, 2> shape) {
  const std::size_t size = rows.size();
  const auto inside = [](std::span<const std::int64_t> lines, Index side) {
    return std::ranges::all_of(lines, [&](Index line) { return line >= 0 && line < side; });
  };
  if (size == 0 || cols.size() != size || straight.size() != size || diagonal.size() != size ||
      !inside(rows, shape[0]) || !inside(cols, shape[1])) {
    throw std::invalid_argument("the cells do not match their shape");
  }
  const auto binned = [&](const Eigen::ArrayXf& values, double tall, double wide) {
    // Bins wider than a quarter of the matrix would have few neighbours.
    const auto per_line = [](double length, Index side) {
      return 1 / std::floor(std::max(std::min(length, side / 4.0), 1.0));
    };
    const auto bin = [](Index line, double rate) {
      return static_cast<Index>((line + 0.5) * rate);
    };
    const double down = per_line(tall, shape[0]), across = per_line(wide, shape[1]);
    Bins bins = Bins::Zero(bin(shape[0] - 1, down) + 1, bin(shape[1] - 1, across) + 1);
    for (std::size_t at = 0; at < size; ++at) {
      bins(bin(rows[at], down), bin(cols[at], across)) += values[at];
    }
    return bins;
  };
  const double gap = static_cast<double>(shape[0]) * shape[1] / size;
  const Eigen::ArrayXf values = tamed(straight);
  const Bins down = binned(values, gap, 1), across = binned(values, 1, gap);
  const Bins both = binned(tamed(diagonal), std::sqrt(gap), std::sqrt(gap));
  const Index tall = both.rows() - 1, wide = both.cols() - 1;
  RowMatrix<double> sums(3, 3);
  sums << sums_of(down.topRows(down.rows() - 1) * down.bottomRows(down.rows() - 1)),
      sums_of(across.leftCols(across.cols() - 1) * across.rightCols(across.cols() - 1)),
      sums_of(both.topLeftCorner(tall, wide) * both.bottomRightCorner(tall, wide)) +
          sums_of(both.topRightCorner(tall, wide) * both.bottomLeftCorner(tall, wide));
  return sums;
}

}  // namespace malocate::field
