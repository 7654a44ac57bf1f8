#include <cmath>

#include "linalg/blocks.hpp"
#include "svd/stage.hpp"

namespace malocate {
namespace {

// The relation AᵀA·V = V·T + next·coupling·(last block of V)ᵀ, divided by `unit_`.
template <class Scalar>
class Lanczos {
 public:
  Lanczos(Context& context, Normal<Scalar>& normal, const StageInput<Scalar>& input)
      : context_(context),
        normal_(normal),
        input_(input),
        block_(input.block),
        found_(input.found.cols),
        capacity_(choose_capacity()),
        storage_(large_matrix<Scalar>(found_ + capacity_, normal.size())),
        next_(random_block<Scalar>(input.random, normal.size(), block_)),
        image_(normal.size(), block_),
        projected_(capacity_, capacity_),
        image_norms_(capacity_) {
    pack(input.found.transposed(), storage_.data(), normal.size());
    if (input.start.cols > 0) next_.leftCols(input.start.cols) = to_rows<Scalar>(input.start);
    orthonormalize<Scalar>(context, input.found, next_);
  }

  Stage<Scalar> run() {
    const Index count = input_.goal.count;
    if (!begin()) return {{Outcome::kOutOfRange, 0}, {}, {}};
    double done = 0;
    for (Index step = 1;; ++step) {
      context_.checkpoint(done);
      extend();
      const bool full = size_ + block_ > capacity_;
      const bool last = step >= input_.max_steps && size_ >= count;
      if (!full && !last && !is_worth_checking(step)) continue;

      const Index wanted = std::min(size_, values_to_judge(input_.goal));
      const Index kept = full ? std::min(count + (size_ - count) * 2 / 5, size_ - block_) : 0;
      const Eigensystem<double> system =
          leading_eigen<double>(context_, projected_.topLeftCorner(size_, size_),
                                std::max({wanted, kept, std::min(size_, count + block_ / 2)}));
      RitzValues ritz = measure(system, wanted);
      const Verdict verdict = judge(input_.goal, ritz);
      if (verdict.outcome != Outcome::kUnfinished || last) {
        const bool unfinished = verdict.outcome == Outcome::kUnfinished;
        const Index columns = unfinished ? count : verdict.accepted + verdict.guards;
        return {verdict, std::move(ritz), ritz_vectors(system, columns)};
      }
      done = std::max(done, static_cast<double>(verdict.accepted) / count);
      plan_next_check(verdict.accepted, step);
      if (full) restart(system, kept);
    }
  }

 private:
  // A longer basis saves products, until orthogonalising against it costs more than they do.
  Index choose_capacity() const {
    const Index count = input_.goal.count, free = normal_.size() - found_;
    const Index balanced = static_cast<Index>(normal_.cost() / normal_.size() / 2);
    return std::min(free - block_,
                    std::clamp(balanced, 2 * count + 8 * block_, 3 * count + 20 * block_));
  }

  // Columns of V; those before 0 are the vectors found earlier.
  View<const Scalar> basis(Index first, Index end) const {
    return storage_.middleRows(found_ + first, end - first).transpose();
  }

  // The random block itself is left out of the basis. It would add little, and every Ritz vector
  // would inherit the rounding of its product, which is as large as that of the largest value.
  bool begin() {
    normal_.apply_normal(context_, next_, image_);
    const Scalar largest = largest_magnitude(image_);
    if (found_ == 0 && !is_in_range<Scalar>(largest)) return false;
    // What earlier stages have left may be exactly zero.
    unit_ = std::max<Scalar>(largest, std::pow(kEpsilon<Scalar>, 2) * input_.goal.largest);
    next_ = image_ * (1 / unit_);
    orthonormalize<Scalar>(context_, input_.found, next_);
    return true;
  }

  void extend() {
    normal_.apply_normal(context_, next_, image_);
    image_ *= 1 / unit_;
    pack<Scalar, Scalar>(next_.transpose(), &storage_(found_ + size_, 0), normal_.size());
    const Index first = size_;
    size_ += block_;

    // The recurrence removes nearly everything, so one pass over the whole basis then suffices.
    const View<const Scalar> recent = basis(coupled_from_, size_);
    const RowMatrix<Scalar> along_recent = product<Scalar>(context_, recent.transposed(), image_);
    multiply<Scalar>(context_, recent, along_recent, image_, -1, 1);
    Matrix<double> along =
        orthonormalize<Scalar>(context_, basis(-found_, size_), image_).template cast<double>();
    along.middleRows(found_ + coupled_from_, recent.cols) += along_recent.template cast<double>();

    projected_.block(first, 0, block_, size_) = along.middleRows(found_, size_).transpose();
    image_norms_.segment(first, block_) = along.colwise().norm();
    // Even where it cancels, Aᵀ·y is rounded in proportion to s₁·‖y‖.
    image_norms_.segment(first, block_) +=
        std::sqrt(input_.goal.largest) / std::sqrt(unit_) / 4 *
        projected_.diagonal().segment(first, block_).cwiseAbs().cwiseSqrt();
    coupling_ = along.bottomRows(block_);
    coupled_from_ = first;
    next_.swap(image_);

    constexpr double kOverhead = 4e5;
    const double work = kOverhead + block_ * (normal_.cost() + 3.0 * normal_.size() * size_) *
                                        sizeof(Scalar) / sizeof(double);
    work_ += work;
    unchecked_work_ += work;
  }

  // Checks are spaced so that their cost balances that of the steps taken past convergence.
  bool is_worth_checking(Index step) const {
    const Goal& goal = input_.goal;
    if (goal.match && size_ < values_to_judge(goal)) return false;
    if (size_ < goal.count + block_ / 4) {
      // Too early to finish, but not to find that the spectrum has dropped into the rounding.
      const double top = image_norms_.head(size_).maxCoeff();
      const double noise =
          std::max(std::pow(kEpsilon<Scalar>, 2) * 1e3 * top, input_.forming_noise / unit_) +
          kEpsilon<double> * top + normal_.graininess().row_error / unit_;
      if (image_norms_[size_ - 1] * std::max(goal.tol, 1e-4) > noise) return false;
    }
    const double check = (400.0 + 1.2 * size_) * size_ * size_;
    return unchecked_work_ * unchecked_work_ >= check * work_ ||
           (step >= forecast_ && 4 * unchecked_work_ >= check);
  }

  // After the first few steps, values converge at a steady rate.
  void plan_next_check(Index accepted, Index step) {
    const double steps_per_value = std::max(step - 2.0, 1.0) / std::max(accepted, Index{1});
    forecast_ = step + steps_per_value * (input_.goal.count - accepted);
    unchecked_work_ = 0;
  }

  // Each product was rounded in proportion to its size, and reaches a Ritz vector by its weight.
  double inherited_norm(const Eigensystem<double>& system, Index i) const {
    return system.vectors.col(i).cwiseProduct(image_norms_.head(size_)).norm();
  }

  RitzValues measure(const Eigensystem<double>& system, Index count) const {
    const auto last_block = system.vectors.bottomLeftCorner(block_, count);
    RitzValues ritz{unit_ * system.values,
                    unit_ * product<double>(context_, coupling_, last_block).colwise().norm(),
                    {},
                    block_,
                    normal_.size() - found_};
    // Rounding A itself perturbs an eigenvalue s² by a part of ε·s·s₁.
    const double largest = std::max({input_.goal.largest, ritz.values[0], 0.0});
    ritz.noise =
        kEpsilon<Scalar> / 4 * std::sqrt(largest) * ritz.values.head(count).cwiseMax(0).cwiseSqrt();
    Vector<double> inherited(count);
    for (Index i = 0; i < count; ++i) {
      inherited[i] = unit_ * inherited_norm(system, i);
      ritz.noise[i] += input_.forming_noise + 2 * kEpsilon<double> * std::abs(ritz.values[0]) +
                       4 * kEpsilon<Scalar> * inherited[i];
    }
    add_graininess(normal_.graininess(), inherited, ritz);
    return ritz;
  }

  RowMatrix<Scalar> ritz_vectors(const Eigensystem<double>& system, Index count) const {
    return product<Scalar>(context_, basis(0, size_),
                           to_rows<Scalar, double>(system.vectors.leftCols(count)));
  }

  void restart(const Eigensystem<double>& system, Index kept) {
    const RowMatrix<Scalar> weights = to_rows<Scalar, double>(system.vectors.leftCols(kept));
    multiply_in_place<Scalar>(context_, storage_.middleRows(found_, size_).transpose(), weights);
    Vector<double> norms(kept);
    for (Index i = 0; i < kept; ++i) norms[i] = inherited_norm(system, i);
    image_norms_.head(kept) = norms;
    projected_.topLeftCorner(kept, kept) = system.values.head(kept).asDiagonal();
    size_ = kept;
    coupled_from_ = 0;
  }

  Context& context_;
  Normal<Scalar>& normal_;
  const StageInput<Scalar>& input_;
  const Index block_, found_, capacity_;
  RowMatrix<Scalar> storage_;  // one vector in each row
  RowMatrix<Scalar> next_, image_;
  Matrix<double> projected_, coupling_;
  Vector<double> image_norms_;
  Index size_ = 0, coupled_from_ = 0;
  Scalar unit_ = 1;
  double work_ = 0, unchecked_work_ = 0, forecast_ = 0;
};

}  // namespace

template <class Scalar>
Stage<Scalar> lanczos_stage(Context& context, Normal<Scalar>& normal,
                            const StageInput<Scalar>& input) {
  return Lanczos<Scalar>(context, normal, input).run();
}

template Stage<float> lanczos_stage(Context&, Normal<float>&, const StageInput<float>&);
template Stage<double> lanczos_stage(Context&, Normal<double>&, const StageInput<double>&);

}  // namespace malocate
