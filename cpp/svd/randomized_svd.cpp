// Stages find the right singular vectors of the tall orientation, each with the cheapest products
// that can still resolve some. One product in full precision then gives the triplets.
#include "svd/randomized_svd.hpp"

#include <cmath>
#include <stdexcept>

#include "linalg/blocks.hpp"
#include "svd/signs.hpp"
#include "svd/stage.hpp"

namespace malocate {
namespace {

// The `rounding` of the tolerance, in units of the output's ε.
constexpr double kRounding = 32;
// Single precision is tried down to this tolerance, on products that cost enough to matter.
constexpr double kRoughTolerance = 1e-9, kRoughCost = 4e4;
// Integer products are tried where the error allowed is this many times what they typically cause.
// A search that they cannot finish is wasted, and most with a smaller margin are.
constexpr double kQuantizedMargin = 12;
// Below this, a call takes a millisecond or two, and starting threads would slow it.
constexpr double kThreadedWork = 6e7;
// A search in full precision should always find something. If not, fail rather than spin.
constexpr int kMaxFruitlessSearches = 10;

// The cheapest products that a search may use.
enum class Precision { kQuantized, kSingle, kFull };

template <class Scalar>
class FormedNormal final : public Normal<Scalar> {
 public:
  FormedNormal(Context& context, Normal<Scalar>& normal)
      : matrix_(normal.form(context)), graininess_(normal.graininess()) {}

  Index size() const override { return matrix_.rows(); }
  double cost() const override { return 1.2 * matrix_.size(); }
  double forming_cost() const override { return 0; }
  Graininess graininess() const override { return graininess_; }
  Matrix<Scalar> form(Context&) override { return matrix_; }

  void apply_normal(Context& context, View<const Scalar> x, View<Scalar> out) override {
    multiply<Scalar>(context, matrix_.transpose(), x, out);
  }

  // Each entry is off by a few ε of itself, independently of the others.
  double noise() const {
    const double largest = matrix_.diagonal().maxCoeff();
    if (!is_in_range<Scalar>(largest)) return 0;
    const double norm = largest * (matrix_ * static_cast<Scalar>(1 / largest)).norm();
    return 4 * kEpsilon<Scalar> * norm / std::sqrt(size());
  }

 private:
  Matrix<Scalar> matrix_;
  Graininess graininess_;
};

template <class Scalar>
class Solver {
 public:
  Solver(Context& context, Operator<Scalar>& matrix, const SvdSettings& settings)
      : context_(context),
        matrix_(matrix),
        settings_(settings),
        random_(settings.seed),
        found_(matrix.size(), 0),
        start_(starting_vectors()) {}

  Svd<Scalar> solve(Precision least) {
    const bool quantized = least == Precision::kQuantized && search_quantized();
    const bool single = std::is_same_v<Scalar, double> && least != Precision::kFull &&
                        settings_.tol >= kRoughTolerance && matrix_.cost() >= kRoughCost;
    if (const auto rough = single && !quantized ? matrix_.rounded(context_) : nullptr) {
      search_roughly(*rough);
    }
    if (!search_exactly()) return zero();

    Svd<Scalar> svd = extract();
    // The rounding of cheaper products was only estimated, so the exact values must bear it out.
    for (Index i = 0; i < std::ssize(expected_); ++i) {
      const double square = std::pow(svd.values[i], 2);
      if (std::abs(square - expected_[i]) > leeway_[i]) {
        const Precision finer = quantized ? Precision::kSingle : Precision::kFull;
        return Solver(context_, matrix_, settings_).solve(finer);
      }
    }
    return svd;
  }

 private:
  Index missing() const { return settings_.count - found_.cols(); }

  RowMatrix<Scalar> starting_vectors() {
    const View<const double> start = settings_.start;
    const Index count = std::min(start.cols, settings_.count + 8);
    RowMatrix<Scalar> vectors = to_rows<Scalar>(start.middle_cols(0, count));
    if (count == 0 || !matrix_.is_wide()) return vectors;
    RowMatrix<Scalar> images(matrix_.rows, count);
    matrix_.apply(context_, false, vectors, images);
    return images;
  }

  // What suits the products, or whole cache lines with room for the starting vectors and some
  // random ones.
  template <class Work>
  Index block_width(const Normal<Work>& normal) const {
    const Index least = std::max(start_.cols() + 4, least_block_);
    const Index suited = normal.block_width(missing());
    return least <= suited ? suited : round_up(least, 64 / sizeof(Work));
  }

  // The length of the Krylov basis that a typical spectrum needs.
  template <class Work>
  Index typical_basis(const Normal<Work>& normal) const {
    return (start_.cols() > 0 ? 1 : 2) * missing() + 4 * block_width(normal);
  }

  template <class Work>
  bool forming_pays(const Normal<Work>& normal) const {
    const double saving = normal.cost() - 1.2 * normal.size() * normal.size();
    return typical_basis(normal) * saving >= normal.forming_cost();
  }

  // Whether a full eigendecomposition beats a Krylov space, whose steps have their overheads.
  template <class Work>
  bool is_direct(const Normal<Work>& normal) const {
    const Index free = normal.size() - found_.cols();
    const bool is_at_hand = normal.forming_cost() == 0 || forming_pays(normal);
    return free <= typical_basis(normal) * 5 / 4 + (is_at_hand ? 100 : 0);
  }

  // Whether the last value is likely to stand clear of the rounding in a formed normal matrix.
  // Noise counts to second order.
  template <class Work>
  bool can_be_formed() {
    return last_share() * std::sqrt(settings_.tol + kEpsilon<Scalar>) > kEpsilon<Work>;
  }

  // A guess at the last value's share of the trace. A tail is worth a multiple of `count` values.
  double last_share() {
    const Index count = settings_.count + 10;
    if (!tail_share_) tail_share_ = matrix_.tail_share(context_, std::min(count, matrix_.size()));
    return *tail_share_ / (4 * count);
  }

  // Finds everything with integer products, or keeps nothing and returns false.
  bool search_quantized() {
    const auto normal = matrix_.quantized();
    if (!normal || start_.cols() > 0 || settings_.match || is_direct(*normal)) return false;
    const double row_error = QuantizedMatrix::kTypicalError / std::max(matrix_.rows, matrix_.cols);
    if (settings_.tol < QuantizedMatrix::kTypicalError ||
        kQuantizedMargin * row_error > settings_.tol * last_share()) {
      return false;
    }
    std::optional<FormedNormal<float>> formed;
    if (forming_pays(*normal) && can_be_formed<float>()) formed.emplace(context_, *normal);
    const Stage<float> stage = formed ? run_stage(*formed, formed->noise()) : run_stage(*normal, 0);
    if (stage.verdict.outcome != Outcome::kDone || stage.verdict.exhaustive) return false;
    largest_ = stage.ritz.values[0];
    expect(stage.ritz, stage.verdict.accepted);
    keep(stage);
    return true;
  }

  // Finds what single precision can, unless it is unlikely to save time.
  void search_roughly(Normal<float>& rough) {
    // With many vectors of a small matrix, repairing their rounding would cost more than it saved.
    if (is_direct(rough) && rough.forming_cost() < 60 * std::pow(missing(), 3)) return;
    // Single precision takes half the time, and a spectrum too steep to form needs a short basis.
    const double steep_cost = (missing() + 4 * block_width(rough)) * rough.cost() / 2;
    if (forming_pays(rough) && can_be_formed<float>()) {
      search_formed(rough);
    } else if (!forming_pays(rough) || (steep_cost < matrix_.forming_cost() && !is_direct(rough))) {
      search(rough, 0);
    }
  }

  // Finds all that is missing, or returns false if the matrix is out of range.
  bool search_exactly() {
    bool in_range = true;
    if (missing() > 0 && forming_pays(matrix_) && (is_direct(matrix_) || can_be_formed<Scalar>())) {
      in_range = search_formed(matrix_);
    }
    for (int fruitless = 0; in_range && missing() > 0;) {
      const Index before = missing();
      in_range = search(matrix_, 0);
      if (missing() == before && ++fruitless > kMaxFruitlessSearches) {
        throw std::runtime_error("randomized_svd: rounding hides the remaining singular values");
      }
    }
    return in_range;
  }

  template <class Work>
  bool search_formed(Normal<Work>& normal) {
    FormedNormal<Work> formed(context_, normal);
    return search(formed, formed.noise());
  }

  // Runs stages until these products can give no more. Returns false if they are out of range.
  template <class Work>
  bool search(Normal<Work>& normal, double forming_noise) {
    while (true) {
      const Stage<Work> stage = run_stage(normal, forming_noise);
      const Outcome outcome = stage.verdict.outcome;
      if (outcome == Outcome::kOutOfRange) return false;
      converged_ &= outcome != Outcome::kUnfinished;
      largest_ = std::max(largest_, stage.ritz.values[0]);
      if (!std::is_same_v<Work, Scalar>) expect(stage.ritz, stage.verdict.accepted);
      if (stage.vectors.cols() > 0) keep(stage);
      if (outcome != Outcome::kCrowded) return true;
      least_block_ = 2 * stage.ritz.block;
    }
  }

  Goal goal() const {
    return {missing(), settings_.tol, kRounding * kEpsilon<Scalar>, largest_, settings_.match};
  }

  template <class Work>
  Stage<Work> run_stage(Normal<Work>& normal, double forming_noise) {
    const RowMatrix<Work> found = to_rows<Work, Scalar>(found_);
    const RowMatrix<Work> start = to_rows<Work, Scalar>(start_);
    const StageInput<Work> input{
        goal(), found, start, block_width(normal), settings_.max_steps, forming_noise, random_};
    return is_direct(normal) ? direct_stage(context_, normal, input)
                             : lanczos_stage(context_, normal, input);
  }

  void expect(const RitzValues& ritz, Index count) {
    for (Index i = 0; i < count; ++i) {
      expected_.push_back(ritz.values[i]);
      const double scatter = ritz.scatter.size() > 0 ? ritz.scatter[i] : 0;
      leeway_.push_back(ritz.noise[i] + scatter / 2 +
                        allowed_error(goal(), ritz.values[i], largest_));
    }
  }

  template <class Work>
  void keep(const Stage<Work>& stage) {
    RowMatrix<Scalar> vectors = to_rows<Scalar, Work>(stage.vectors);
    const Index count = vectors.cols();
    // A power step leaves so little of a large value outside its vector that the next stage can see
    // the small ones. If no value is left, it makes the factorisation exact.
    if (count < missing() || (stage.verdict.exhaustive && std::is_same_v<Scalar, double>)) {
      RowMatrix<Scalar> images(vectors.rows(), count);
      matrix_.apply_normal(context_, vectors, images);
      vectors = images * static_cast<Scalar>(1 / stage.ritz.values[0]);
    }
    orthonormalize<Scalar>(context_, found_, vectors);
    if (found_.cols() == 0) {
      found_.swap(vectors);
    } else {
      found_.conservativeResize(Eigen::NoChange, found_.cols() + count);
      found_.rightCols(count) = vectors;
    }
    start_.resize(0, 0);
  }

  // Rayleigh-Ritz: the SVD of A·V. Its values are those of A on a subspace, so never too large.
  Svd<Scalar> extract() {
    context_.checkpoint(1);
    const Index count = settings_.count;
    auto images = large_matrix<Scalar>(std::max(matrix_.rows, matrix_.cols), found_.cols());
    matrix_.apply(context_, matrix_.is_wide(), found_, images);
    const ThinSvd<Scalar> thin = thin_svd<Scalar>(context_, images);
    multiply_in_place<Scalar>(context_, found_, thin.right);
    images.conservativeResize(Eigen::NoChange, count);
    found_.conservativeResize(Eigen::NoChange, count);
    if (matrix_.is_wide()) images.swap(found_);
    if (settings_.fix_signs) fix_signs(context_, images, found_);
    return {std::move(images), std::move(found_), thin.values.head(count), converged_};
  }

  Svd<Scalar> zero() const {
    const Index count = settings_.count;
    return {RowMatrix<Scalar>::Identity(matrix_.rows, count),
            RowMatrix<Scalar>::Identity(matrix_.cols, count), Vector<Scalar>::Zero(count), true,
            false};
  }

  Context& context_;
  Operator<Scalar>& matrix_;
  const SvdSettings& settings_;
  Random random_;
  RowMatrix<Scalar> found_, start_;
  std::vector<double> expected_, leeway_;  // of the squared values found with cheaper products
  Index least_block_ = 0;
  double largest_ = 0;
  std::optional<double> tail_share_;
  bool converged_ = true;
};

}  // namespace

template <class Scalar>
Svd<Scalar> randomized_svd(Context& context, Operator<Scalar>& matrix,
                           const SvdSettings& settings) {
  Context serial(1, [&context](double done) { context.checkpoint(done); });
  const bool is_small = matrix.cost() * (settings.count + 32) < kThreadedWork;
  return Solver<Scalar>(is_small ? serial : context, matrix, settings).solve(Precision::kQuantized);
}

template Svd<float> randomized_svd(Context&, Operator<float>&, const SvdSettings&);
template Svd<double> randomized_svd(Context&, Operator<double>&, const SvdSettings&);

}  // namespace malocate
