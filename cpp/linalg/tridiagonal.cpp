// Cuppen's divide and conquer: a tridiagonal matrix is two smaller ones plus a rank-one term.
#include "linalg/tridiagonal.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "linalg/columns.hpp"
#include "linalg/epsilon.hpp"
#include "linalg/secular.hpp"

namespace malocate {
namespace {

constexpr Index kLeafSize = 12;

// Implicit QR iteration with Wilkinson's shift, which always converges.
Eigensystem<double> solve_leaf(const double* diagonal, const double* off_diagonal, Index size) {
  Vector<double> d = Eigen::Map<const Vector<double>>(diagonal, size);
  double e[kLeafSize];
  std::copy_n(off_diagonal, size - 1, e);
  Eigen::Matrix<double, kLeafSize, kLeafSize> vectors;
  vectors.setIdentity();
  for (Index last = size - 1; last > 0;) {
    Index first = last;
    while (first > 0 && std::abs(e[first - 1]) > kEpsilon<double> / 2) --first;
    if (first == last) {
      --last;
      continue;
    }
    const double half = (d[last - 1] - d[last]) / 2, square = e[last - 1] * e[last - 1];
    const double shift =
        d[last] - square / (half + std::copysign(std::sqrt(half * half + square), half));
    double x = d[first] - shift, bulge = e[first];
    for (Index i = first; i < last; ++i) {
      const double length = std::sqrt(x * x + bulge * bulge);
      const double cosine = length > 0 ? x / length : 1, sine = length > 0 ? bulge / length : 0;
      if (i > first) e[i - 1] = length;
      const double mixed = sine * (d[i + 1] - d[i]) + 2 * cosine * e[i];
      d[i] += sine * mixed;
      d[i + 1] -= sine * mixed;
      x = e[i] = cosine * mixed - e[i];
      if (i + 1 < last) {
        bulge = sine * e[i + 1];
        e[i + 1] *= cosine;
      }
      rotate(vectors.col(i), vectors.col(i + 1), cosine, sine);
    }
  }
  const Order order = descending(d);
  Eigensystem<double> sorted{Vector<double>(size), Matrix<double>(size, size)};
  for (Index j = 0; j < size; ++j) {
    sorted.values[j] = d[order[j]];
    sorted.vectors.col(j) = vectors.col(order[j]).head(size);
  }
  return sorted;
}

// basis·(diag(poles) + z·zᵀ)·basisᵀ, where each column of the basis is zero in one half of the
// rows until a rotation mixes it.
struct Halves {
  static constexpr char kTop = 1, kBottom = 2;

  Vector<double> poles, z;
  Matrix<double> basis;
  std::vector<char> support;
};

Halves join(const Eigensystem<double>& top, const Eigensystem<double>& bottom, double link) {
  const Index split = top.values.size(), rest = bottom.values.size(), size = split + rest;
  Halves halves{Vector<double>(size), Vector<double>(size), Matrix<double>::Zero(size, size),
                std::vector<char>(size, Halves::kBottom)};
  const double weight = std::sqrt(std::abs(link));
  halves.poles.head(split) = top.values;
  halves.poles.tail(rest) = bottom.values;
  halves.z.head(split) = weight * top.vectors.row(split - 1);
  halves.z.tail(rest) = std::copysign(weight, link) * bottom.vectors.row(0);
  halves.basis.topLeftCorner(split, split) = top.vectors;
  halves.basis.bottomRightCorner(rest, rest) = bottom.vectors;
  std::fill_n(halves.support.begin(), split, Halves::kTop);
  return halves;
}

// Returns the columns that the rank-one term still couples, by descending pole, and zeroes z for
// the rest: those where it is negligible, or can be rotated onto a nearly equal pole.
Order deflate(Halves& halves) {
  constexpr double kNegligible = 4 * kEpsilon<double>;
  auto& [poles, z, basis, support] = halves;
  const double norm = z.norm();
  Order coupled;
  coupled.reserve(z.size());
  for (const Index j : descending(poles)) {
    if (std::abs(z[j]) * norm <= kNegligible) {
      z[j] = 0;
      continue;
    }
    if (!coupled.empty()) {
      const Index i = coupled.back();
      const double apart = poles[i] - poles[j], square = z[i] * z[i] + z[j] * z[j];
      if (std::abs(apart * z[i] * z[j]) <= kNegligible * square) {
        const double length = std::sqrt(square), cosine = z[j] / length, sine = z[i] / length;
        rotate(basis.col(j), basis.col(i), cosine, sine);
        poles[j] += sine * sine * apart;
        poles[i] -= sine * sine * apart;
        z[j] = length;
        z[i] = 0;
        support[j] |= support[i];
        coupled.pop_back();
      }
    }
    coupled.push_back(j);
  }
  return coupled;
}

Eigensystem<double> merge(Context& context, Halves halves, Index split, Index leading) {
  const Index size = halves.poles.size();
  const Order coupled = deflate(halves);
  const Index count = std::ssize(coupled), wanted = std::min(count, leading);
  Vector<double> poles(count), z(count);
  for (Index i = 0; i < count; ++i) {
    poles[i] = halves.poles[coupled[i]];
    z[i] = halves.z[coupled[i]];
  }
  const RankOneUpdate update = solve_secular(poles, z, wanted);

  // Each half of the rows needs only the columns that are not zero there.
  Matrix<double> updated(size, wanted), columns(size - split, count);
  RowMatrix<double> weights(count, wanted);
  for (const char half : {Halves::kTop, Halves::kBottom}) {
    const Index row = half == Halves::kTop ? 0 : split;
    const Index rows = half == Halves::kTop ? split : size - split;
    Index used = 0;
    for (Index i = 0; i < count; ++i) {
      if (!(halves.support[coupled[i]] & half)) continue;
      columns.col(used).head(rows) = halves.basis.col(coupled[i]).segment(row, rows);
      weights.row(used++) = update.vectors.row(i).head(wanted);
    }
    multiply<double>(context, columns.topLeftCorner(rows, used), weights.topRows(used),
                     updated.middleRows(row, rows));
  }

  for (Index i = 0; i < count; ++i) halves.poles[coupled[i]] = update.values[i];
  const Order order = descending(halves.poles);
  Eigensystem<double> merged{Vector<double>(size), Matrix<double>(size, leading)};
  for (Index j = 0, next = 0; j < size; ++j) {
    merged.values[j] = halves.poles[order[j]];
    if (j >= leading) continue;
    merged.vectors.col(j) =
        halves.z[order[j]] == 0 ? halves.basis.col(order[j]) : updated.col(next++);
  }
  return merged;
}

Eigensystem<double> solve(Context& context, double* diagonal, const double* off_diagonal,
                          Index size, Index leading) {
  if (size <= kLeafSize) return solve_leaf(diagonal, off_diagonal, size);
  const Index split = size / 2;
  const double link = off_diagonal[split - 1];
  diagonal[split - 1] -= std::abs(link);
  diagonal[split] -= std::abs(link);
  Eigensystem<double> parts[2];
  const auto solve_part = [&](Index part, int) {
    const Index first = part * split, count = part == 0 ? split : size - split;
    parts[part] = solve(context, diagonal + first, off_diagonal + first, count, count);
  };
  if (size >= kThreadedSize) {
    context.for_each(2, solve_part);
  } else {
    solve_part(0, 0);
    solve_part(1, 0);
  }
  return merge(context, join(parts[0], parts[1], link), split, leading);
}

}  // namespace

Eigensystem<double> tridiagonal_eigen(Context& context, Vector<double> diagonal,
                                      const Vector<double>& off_diagonal, Index leading) {
  Eigensystem<double> system =
      solve(context, diagonal.data(), off_diagonal.data(), diagonal.size(), leading);
  system.vectors.conservativeResize(Eigen::NoChange, leading);
  return system;
}

}  // namespace malocate
