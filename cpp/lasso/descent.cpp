#include "lasso/descent.hpp"

#include <cmath>

namespace malocate::lasso {
namespace {

template <class Dense>
auto slice(Dense& dense, Index begin, Index length) {
  return Eigen::Array<typename Dense::Scalar, Eigen::Dynamic, 1>::Map(dense.data() + begin, length);
}

// A zero of `slope`, which is negative at 0 and positive far enough out (the Illinois method).
template <class Slope>
double first_crossing(const Slope& slope) {
  double low = 0, at_low = slope(low), high = 1, at_high = slope(high);
  if (!(at_low < 0)) return 0;
  const double close = -1e-3 * at_low;
  for (int doubling = 0; at_high < 0 && doubling < 60; ++doubling) {
    low = high, at_low = at_high;
    at_high = slope(high *= 2);
  }
  for (int trial = 0; trial < 50 && std::abs(at_high) > close; ++trial) {
    const double next = (low * at_high - high * at_low) / (at_high - at_low);
    const double at_next = slope(next);
    if ((at_next < 0) != (at_high < 0)) {
      low = high, at_low = at_high;
    } else {
      at_low /= 2;
    }
    high = next, at_high = at_next;
  }
  return std::isfinite(at_high) ? high : 0;
}

}  // namespace

template <class Scalar>
Descent<Scalar>::Descent(Context& context, DataTerm& data, BoxTerm& box, double penalty)
    : data_(data),
      box_(box),
      penalty_(penalty),
      pull_{data.pattern(), boxed_, {}, {}},
      weights_{data.pattern(), boxed_, Vector<Scalar>(data.pattern().size()), {}} {
  context.for_chunks(data.pattern().size(), kGrain, [&](Index begin, Index end, int) {
    slice(weights_.on_observed, begin, end - begin) =
        data.counts().segment(begin, end - begin).cast<Scalar>();
  });
}

template <class Scalar>
Index Descent<Scalar>::run(Context& context, RowMatrix<Scalar>& stacked, const Round& round) {
  boxed_ = box_.pattern();
  squares_ = data_.smooth(context, round.smoothing, pull_.on_observed);
  stiffness_ = round.box_weight / data_.scale(squares_);
  box_positions_ = box_.positions(stiffness_).cast<Scalar>();
  rescale(data_.scale(squares_));

  Index steps = 0;
  if (stacked.cols() > 0) {
    const double enough = round.enough * round.enough * gradient_squares_;
    precondition(context, stacked);
    for (; steps < round.steps; ++steps) {
      context.checkpoint();
      const Eigen::Array2d ridge = choose_direction(context, stacked);
      if (gradient_squares_ < enough && steps > 1) break;
      const Quartic squares = expand_along_direction(context, stacked);
      const double step = search_line(squares, ridge);
      if (step == 0) break;
      move(context, stacked, static_cast<Scalar>(step));
      squares_ = 0;
      for (const double coefficient : squares.reverse()) squares_ = squares_ * step + coefficient;
      rescale(data_.scale(squares_));
    }
  }
  rescale(data_.update_multiplier(context, pull_.on_observed));
  box_.set_multipliers(pull_.on_boxed.template cast<double>() / -scale_);
  return std::max<Index>(steps, 1);
}

template <class Scalar>
void Descent<Scalar>::rescale(double scale) {
  scale_ = scale;
  pull_.on_boxed = Scalar(-stiffness_ * scale) * box_.overshoot(box_positions_.array());
}

template <class Scalar>
void Descent<Scalar>::precondition(Context& context, const RowMatrix<Scalar>& stacked) {
  for (auto* buffer : {&inverse_diagonal_, &product_, &gradient_, &direction_}) {
    buffer->resizeLike(stacked);
  }
  context.for_chunks(stacked.size(), kGrain, [&](Index begin, Index end, int) {
    slice(product_, begin, end - begin) = slice(stacked, begin, end - begin).square();
    slice(gradient_, begin, end - begin).setZero();
    slice(direction_, begin, end - begin).setZero();
  });
  weights_.on_boxed =
      Scalar(stiffness_ * scale_) * (pull_.on_boxed.array() != 0).template cast<Scalar>();
  weights_.cross(context, product_, inverse_diagonal_);
  const auto ridge = Scalar(penalty_ * scale_ * 0.5);
  context.for_chunks(stacked.size(), kGrain, [&](Index begin, Index end, int) {
    auto diagonal = slice(inverse_diagonal_, begin, end - begin);
    diagonal = Scalar(scale_) / (diagonal + ridge);
  });
  gradient_squares_ = 0;
}

template <class Scalar>
Eigen::Array2d Descent<Scalar>::choose_direction(Context& context,
                                                 const RowMatrix<Scalar>& stacked) {
  pull_.cross(context, stacked, product_);
  const auto sums = sum_chunks<2>(context, stacked.size(), kGrain, [&](Index begin, Index length) {
    auto gradient = slice(product_, begin, length);
    gradient = Scalar(penalty_) * slice(stacked, begin, length) - Scalar(1 / scale_) * gradient;
    const auto scaled = gradient * slice(inverse_diagonal_, begin, length);
    return Eigen::Array2d((scaled * gradient).sum(),
                          (scaled * slice(gradient_, begin, length)).sum());
  });
  gradient_.swap(product_);
  // Polak-Ribière's weight, which falls to zero when progress stalls.
  const auto memory =
      Scalar(gradient_squares_ > 0 ? std::max((sums[0] - sums[1]) / gradient_squares_, 0.0) : 0);
  gradient_squares_ = sums[0];
  return sum_chunks<2>(context, stacked.size(), kGrain, [&](Index begin, Index length) {
    auto direction = slice(direction_, begin, length);
    direction = memory * direction -
                slice(gradient_, begin, length) * slice(inverse_diagonal_, begin, length);
    return Eigen::Array2d((direction * slice(stacked, begin, length)).sum(),
                          direction.square().sum());
  });
}

template <class Scalar>
auto Descent<Scalar>::expand_along_direction(Context& context, const RowMatrix<Scalar>& stacked)
    -> Quartic {
  data_.pattern().sample_line(context, stacked, direction_, linear_, quadratic_);
  box_linear_.resize(0), box_quadratic_.resize(0);
  if (!box_.idle()) {
    boxed_.sample_line(context, stacked, direction_, box_linear_, box_quadratic_);
  }
  Quartic squares;
  squares << squares_,
      sum_chunks<4>(context, linear_.size(), kGrain, [&](Index begin, Index length) {
        const auto a = slice(linear_, begin, length), b = slice(quadratic_, begin, length);
        const auto pull = slice(pull_.on_observed, begin, length);
        const auto counts = slice(weights_.on_observed, begin, length);
        return Eigen::Array4d(-2 * (pull * a).sum(), (counts * a * a - 2 * pull * b).sum(),
                              2 * (counts * a * b).sum(), (counts * b * b).sum());
      });
  return squares;
}

template <class Scalar>
double Descent<Scalar>::search_line(const Quartic& q, const Eigen::Array2d& ridge) const {
  return first_crossing([&](double step) {
    const double squares = q[0] + step * (q[1] + step * (q[2] + step * (q[3] + step * q[4])));
    const double growth = q[1] + step * (2 * q[2] + step * (3 * q[3] + step * 4 * q[4]));
    const auto along = static_cast<Scalar>(step);
    const auto a = box_linear_.array(), b = box_quadratic_.array();
    const double box_growth =
        (box_.overshoot(box_positions_.array() + along * (a + along * b)) * (a + 2 * along * b))
            .sum();
    return growth / (2 * data_.scale(squares)) + stiffness_ * box_growth +
           penalty_ * (ridge[0] + step * ridge[1]);
  });
}

template <class Scalar>
void Descent<Scalar>::move(Context& context, RowMatrix<Scalar>& stacked, Scalar step) {
  context.for_chunks(stacked.size(), kGrain, [&](Index begin, Index end, int) {
    slice(stacked, begin, end - begin) += step * slice(direction_, begin, end - begin);
  });
  context.for_chunks(linear_.size(), kGrain, [&](Index begin, Index end, int) {
    const Index length = end - begin;
    slice(pull_.on_observed, begin, length) -=
        step * slice(weights_.on_observed, begin, length) *
        (slice(linear_, begin, length) + step * slice(quadratic_, begin, length));
  });
  box_positions_ += step * (box_linear_ + step * box_quadratic_);
}

template class Descent<float>;
template class Descent<double>;

}  // namespace malocate::lasso
