#include "gibbs/tally.hpp"

#include "linalg/dense.hpp"

namespace malocate::gibbs {
namespace {

// The mean of many draws has faint components beyond the rank of any one.
constexpr Index kRankPerCoordinate = 3;
constexpr Index kDrawsPerCompression = 6;
// The mean of a line, and random signs, whose mean square estimates that of its cells within 25%.
constexpr Index kProbes = 32;

// One factor of a draw: both sides' offsets become components.
template <class Out>
void write_factor(const Matrix<float>& values, int side, Out&& out) {
  const Index size = out.rows(), rank = values.cols() - 1;
  out.col(side) = values.col(0).head(size);
  out.col(1 - side).setOnes();
  out.rightCols(rank) = values.topRightCorner(size, rank);
}

Matrix<float> factor(const Lines& lines, int side) {
  Matrix<float> out(lines.size(), lines.coordinates() + 1);
  write_factor(lines.values, side, out);
  return out;
}

Matrix<float> times(Context& context, View<const float> a, View<const float> b) {
  Matrix<float> out(a.rows, b.cols);
  multiply<float>(context, a, b, out);
  return out;
}

View<const float> transposed(View<const float> matrix) { return matrix.transposed(); }

RowMatrix<double> in_data_order(const Lines& lines, const Matrix<float>& batched) {
  RowMatrix<double> out(batched.rows(), batched.cols());
  out(lines.original, Eigen::placeholders::all) = batched.cast<double>();
  return out;
}

}  // namespace

Tally::Tally(const Chain& chain, int drawn_last, Variates& variates)
    : drawn_last_(drawn_last), short_side_(chain.sides[1].size() <= chain.sides[0].size()) {
  const Index width = chain.sides[0].coordinates() + 1, shorter = chain.sides[short_side_].size();
  filled_ = rank_ = std::min(shorter, kRankPerCoordinate * width);
  for (int side : {0, 1}) {
    const Index size = chain.sides[side].size();
    terms_[side].setZero(size, rank_ + kDrawsPerCompression * width);
    Probes& probes = probes_[side];
    probes.vectors = variates.normals(size * kProbes).sign().reshaped(size, kProbes) /
                     std::sqrt(static_cast<float>(size));
    probes.vectors.col(0).setConstant(1 / static_cast<float>(size));
    probes.sums = probes.squares = Eigen::ArrayXXf::Zero(size, kProbes);
    probes.noises.setZero(size);
  }
  auto basis = terms_[short_side_].leftCols(rank_);
  if (rank_ == shorter) {
    basis.setIdentity();
  } else {
    basis = variates.normals(basis.size()).reshaped(shorter, rank_);
  }
}

void Tally::add_to_mean(Context& context, const Chain& chain) {
  const Index width = chain.sides[0].coordinates() + 1;
  for (int side : {0, 1}) {
    const Lines& lines = chain.sides[side];
    write_factor(side == drawn_last_ ? lines.means : lines.values, side,
                 terms_[side].middleCols(filled_, width));
  }
  ++in_mean_;
  if ((filled_ += width) == terms_[0].cols()) compress(context);
}

// One step of subspace iteration moves the basis towards what the sum holds, judged by the short
// side alone. The sum is then projected on it.
void Tally::compress(Context& context) {
  const auto shorter = terms_[short_side_].leftCols(filled_);
  const auto longer = terms_[1 - short_side_].leftCols(filled_);
  Matrix<float> basis = shorter.leftCols(rank_);
  if (rank_ < basis.rows()) {
    const Vector<float> lengths = longer.colwise().norm().transpose();
    Matrix<float> overlaps = times(context, transposed(shorter), basis);
    overlaps = lengths.cwiseAbs2().asDiagonal() * overlaps;
    basis = times(context, shorter, overlaps);
    orthonormalize<float>(context, basis);
  }
  const Matrix<float> sum = times(context, longer, times(context, transposed(shorter), basis));
  terms_[1 - short_side_].leftCols(rank_) = sum;
  terms_[short_side_].leftCols(rank_) = basis;
  filled_ = rank_;
}

void Tally::add_to_variances(Context& context, const Chain& chain) {
  const std::array factors{factor(chain.sides[0], 0), factor(chain.sides[1], 1)};
  for (int side : {0, 1}) {
    Probes& own = probes_[side];
    Matrix<float> products =
        times(context, factors[side],
              times(context, transposed(factors[1 - side]), probes_[1 - side].vectors));
    if (in_variances_ == 0) own.first = products;
    own.sums += (products - own.first).array();
    own.squares += (products - own.first).array().square();
    const float common = side == 1 ? chain.mean_noise() : 1;
    own.noises += common / chain.sides[side].precisions.head(own.noises.size());
  }
  ++in_variances_;
}

void Tally::keep_draw(const Chain& chain) {
  Factors& draw = draws_.emplace_back();
  for (int side : {0, 1})
    draw[side] = in_data_order(chain.sides[side], factor(chain.sides[side], side));
}

Summary Tally::summary(Context& context, const Chain& chain) {
  if (filled_ > rank_) compress(context);
  terms_[1 - short_side_] /= static_cast<float>(in_mean_);
  const auto count = static_cast<float>(in_variances_);
  Summary summary;
  for (int side : {0, 1}) {
    const Lines& lines = chain.sides[side];
    const Probes& own = probes_[side];
    const Matrix<float> variances =
        (own.squares - own.sums.square() / count).max(0) / std::max(count - 1, 1.0f);
    summary.mean[side] = in_data_order(lines, terms_[side].leftCols(rank_));
    summary.mean_doubts[side] = in_data_order(lines, variances.col(0));
    summary.doubts[side] = in_data_order(lines, variances.rightCols(kProbes - 1).rowwise().mean());
    summary.noises[side] = in_data_order(lines, own.noises / count);
  }
  summary.draws = std::move(draws_);
  return summary;
}

}  // namespace malocate::gibbs
