// The matrices that randomized_svd takes. Blocks of vectors are stored by rows. An operator borrows
// the arrays that it is made from, and serves one call at a time.
#pragma once

#include <memory>
#include <span>

#include "linalg/quantized.hpp"

namespace malocate {

// The normal matrix AᵀA, where A is a matrix or its transpose, whichever is tall.
template <class Scalar>
class Normal {
 public:
  virtual ~Normal() = default;

  virtual Index size() const = 0;

  // The time that one column of apply_normal takes, in multiply-adds of a large dense product.
  virtual double cost() const = 0;

  // How many vectors to multiply at a time when `count` are wanted. A narrower block converges in
  // fewer columns, and a wider one shares the wait for memory. By default, one cache line a row.
  virtual Index block_width(Index /* count */) const { return 64 / sizeof(Scalar); }

  // out = AᵀA·x.
  virtual void apply_normal(Context& context, View<const Scalar> x, View<Scalar> out) = 0;

  // The time that form() takes, in the same unit.
  virtual double forming_cost() const { return cost() * size(); }

  // A quick guess at the share of the trace beyond the leading `count` eigenvalues.
  virtual double tail_share(Context&, Index /* count */) const { return 1; }

  // Known after the first product, or form().
  virtual Graininess graininess() const { return {}; }

  // AᵀA itself.
  virtual Matrix<Scalar> form(Context& context) {
    const RowMatrix<Scalar> identity = RowMatrix<Scalar>::Identity(size(), size());
    Matrix<Scalar> formed(size(), size());
    apply_normal(context, identity, formed.transpose());
    return formed;
  }
};

template <class Scalar>
class Operator : public Normal<Scalar> {
 public:
  Operator(Index rows, Index cols) : rows(rows), cols(cols) {}

  Index size() const final { return std::min(rows, cols); }
  bool is_wide() const { return rows < cols; }

  // out = M·x, or Mᵀ·x.
  virtual void apply(Context& context, bool transposed, View<const Scalar> x, View<Scalar> out) = 0;

  // Two products, on a few columns at a time to bound the block on the long side.
  void apply_normal(Context& context, View<const Scalar> x, View<Scalar> out) override {
    constexpr Index kWidth = 256 / sizeof(Scalar);
    for (Index col = 0; col < x.cols; col += kWidth) {
      const Index width = std::min(kWidth, x.cols - col);
      image_.resize(std::max(rows, cols), width);
      apply(context, is_wide(), x.middle_cols(col, width), image_);
      apply(context, !is_wide(), image_, out.middle_cols(col, width));
    }
  }

  // The normal matrix with products in single precision, and in 16-bit integers. Null where they
  // cannot be had, or would gain nothing.
  virtual std::unique_ptr<Normal<float>> rounded(Context&) const { return nullptr; }
  virtual std::unique_ptr<Normal<float>> quantized() const { return nullptr; }

  const Index rows, cols;

 private:
  RowMatrix<Scalar> image_;
};

template <class Scalar>
std::unique_ptr<Operator<Scalar>> dense_operator(View<const Scalar> matrix);

// Compressed sparse rows, or columns. Indices may be unsorted, and repeated entries add up.
template <class Scalar, class Integer>
struct Compressed {
  Index rows, cols;
  bool by_rows;
  std::span<const Integer> starts, indices;
  std::span<const Scalar> values;

  Index lines() const { return by_rows ? rows : cols; }
  Index entries() const { return starts.back(); }
};

// sparse + left·rightᵀ, for int32_t or int64_t indices. Throws std::invalid_argument if the arrays
// do not describe a matrix.
template <class Scalar, class Integer>
std::unique_ptr<Operator<Scalar>> sparse_operator(const Compressed<Scalar, Integer>& sparse,
                                                  View<const Scalar> left = {},
                                                  View<const Scalar> right = {});

}  // namespace malocate
