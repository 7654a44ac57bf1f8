// A few eigenpairs of a tridiagonal matrix, one in each lane of a register.
#include <cmath>
#include <vector>

#include "core/random.hpp"
#include "linalg/epsilon.hpp"
#include "linalg/packs.hpp"
#include "linalg/tridiagonal.hpp"

namespace malocate {
namespace {

using packs::magnitude;
using Lanes = simd::Pack<double>;
constexpr int kWidth = simd::kLanes<double>;
// Independent registers hide the latency of a division.
constexpr int kChains = 4, kBatch = kChains * kWidth;

struct Tridiagonal {
  const Vector<double>&diagonal, &off_diagonal;
  Vector<double> squares;  // squares[i] joins rows i − 1 and i, and is never zero
  double norm;
};

// kBatch eigenvalues from the `first` largest on. The negative pivots of T − x count those below x;
// a zero pivot gives an infinity, which the next one absorbs.
void bisect(const Tridiagonal& t, Index first, double accuracy, double* values) {
  const Index size = t.diagonal.size();
  Lanes middle[kChains] = {}, rank[kChains];
  for (int i = 0; i < kBatch; ++i) rank[i / kWidth][i % kWidth] = size - 1 - first - i;
  for (double step = t.norm / 2; step > accuracy * t.norm / 64; step /= 2) {
    Lanes pivot[kChains], below[kChains] = {};
    std::fill_n(pivot, kChains, Lanes{} + 1);
    for (Index i = 0; i < size; ++i) {
#pragma GCC unroll 4
      for (int c = 0; c < kChains; ++c) {
        pivot[c] = (t.diagonal[i] - middle[c]) - t.squares[i] / pivot[c];
        below[c] = pivot[c] < 0 ? below[c] + 1 : below[c];
      }
    }
    for (int c = 0; c < kChains; ++c) {
      middle[c] = below[c] > rank[c] ? middle[c] - step : middle[c] + step;
    }
  }
  std::memcpy(values, middle, sizeof middle);
}

// x ← (T − shift)⁻¹·x, normalised, by elimination with row exchanges.
void solve_shifted(const Tridiagonal& t, Lanes shift, View<double> x) {
  struct Row {
    Lanes near, far, solution;  // of the upper triangle, divided by its diagonal
  };
  const Index size = x.rows;
  const Lanes tiny = Lanes{} + kEpsilon<double> * t.norm;
  const auto invert = [tiny](Lanes pivot) { return 1 / (magnitude(pivot) < tiny ? tiny : pivot); };
  const auto link = [&](Index i) { return Lanes{} + (i + 1 < size ? t.off_diagonal[i] : 0); };
  std::vector<Row> rows(size);
  Lanes lead = t.diagonal[0] - shift, second = link(0), right = simd::load(&x(0, 0));
  for (Index i = 0; i + 1 < size; ++i) {
    const Lanes under = link(i), next = t.diagonal[i + 1] - shift, beyond = link(i + 1);
    const Lanes next_right = simd::load(&x(i + 1, 0));
    const auto swap = magnitude(under) > magnitude(lead);
    const Lanes inverse = invert(swap ? under : lead), factor = swap ? lead : under;
    const Row row{inverse * (swap ? next : second), inverse * (swap ? beyond : Lanes{}),
                  inverse * (swap ? next_right : right)};
    lead = (swap ? second : next) - factor * row.near;
    second = (swap ? Lanes{} : beyond) - factor * row.far;
    right = (swap ? right : next_right) - factor * row.solution;
    rows[i] = row;
  }
  rows[size - 1] = {Lanes{}, Lanes{}, right * invert(lead)};

  Lanes last{}, before{}, scale{};
  for (Index i = size - 1; i >= 0; --i) {
    const Lanes value = rows[i].solution - rows[i].far * before - rows[i].near * last;
    before = last;
    last = rows[i].solution = value;
    scale += value * value;
  }
  for (int lane = 0; lane < kWidth; ++lane) scale[lane] = 1 / std::sqrt(scale[lane]);
  for (Index i = 0; i < size; ++i) simd::store(&x(i, 0), scale * rows[i].solution);
}

bool are_eigenvectors(const Tridiagonal& t, const double* values, View<const double> x,
                      double accuracy) {
  for (Index col = 0; col < x.cols; col += kWidth) {
    const Lanes shift = simd::load(values + col);
    Lanes squares{};
    for (Index i = 0; i < x.rows; ++i) {
      Lanes residual = (t.diagonal[i] - shift) * simd::load(&x(i, col));
      if (i > 0) residual += t.off_diagonal[i - 1] * simd::load(&x(i - 1, col));
      if (i + 1 < x.rows) residual += t.off_diagonal[i] * simd::load(&x(i + 1, col));
      squares += residual * residual;
    }
    for (Index lane = 0; lane < std::min<Index>(kWidth, x.cols - col); ++lane) {
      if (!(std::sqrt(squares[lane]) <= accuracy * t.norm)) return false;
    }
  }
  return true;
}

}  // namespace

std::optional<Eigensystem<double>> tridiagonal_leading(Context& context,
                                                       const Vector<double>& diagonal,
                                                       const Vector<double>& off_diagonal,
                                                       Index count, double accuracy) {
  const Index size = diagonal.size();
  Tridiagonal t{diagonal, off_diagonal, Vector<double>::Zero(size), kEpsilon<double>};
  for (Index i = 0; i < size; ++i) {
    const double up = i > 0 ? std::abs(off_diagonal[i - 1]) : 0;
    const double down = i + 1 < size ? std::abs(off_diagonal[i]) : 0;
    t.squares[i] = std::max(up * up, 1e-100);
    t.norm = std::max(t.norm, up + std::abs(diagonal[i]) + down);  // Gershgorin
  }

  Vector<double> values(round_up(count, kBatch));
  RowMatrix<double> vectors(size, round_up(count, kWidth));
  const auto find_batch = [&](Index first, Index end, int) {
    bisect(t, first, accuracy, &values[first]);
    Random random(first);
    for (Index col = first; col < end; col += kWidth) {
      const View<double> x = vectors.middleCols(col, kWidth);
      for (Index i = 0; i < size; ++i) {
        for (int lane = 0; lane < kWidth; ++lane) x(i, lane) = random.uniform() - 0.5;
      }
      for (int pass = 0; pass < 2; ++pass) solve_shifted(t, simd::load(&values[col]), x);
    }
  };
  if (size >= kThreadedSize) {
    context.for_chunks(count, kBatch, find_batch);
  } else {
    for (Index first = 0; first < count; first += kBatch) {
      find_batch(first, std::min(first + kBatch, count), 0);
    }
  }
  // Equal values get independent vectors from their random starts, but not orthogonal ones.
  const auto wanted = vectors.leftCols(count);
  orthonormalize<double>(context, vectors.leftCols(count));
  if (!are_eigenvectors(t, values.data(), wanted, accuracy)) return std::nullopt;
  return Eigensystem<double>{values.head(count), wanted};
}

}  // namespace malocate
