// A matrix rounded to 13-bit integers, for products that need three or four digits. It takes a
// quarter of the memory of doubles, and processors multiply it twice as fast as floats.
//
// Every rounding is up or down at random, without bias. The errors are therefore independent
// whatever the matrix holds, which is what lets a caller predict their effect.
#pragma once

#include <cstdint>
#include <vector>

#include "core/buffer.hpp"
#include "linalg/dense.hpp"

namespace malocate {

// What rounding has done to a matrix A, as its error E. All zero for a matrix that is not rounded.
struct Graininess {
  double row_error = 0, col_error = 0;  // the largest expected ‖·‖² of a row and a column of E
  double vector_error = 0;              // the relative ‖·‖² of the errors in a product's vectors
  double trace = 0;                     // ‖A‖², summed over all entries
};

class QuantizedMatrix {
 public:
  // The variance of an entry's error over the mean square, for entries without heavy tails.
  static constexpr double kTypicalError = 3e-7;

  // Whether this processor can run the products, and gains from them.
  static bool is_supported();

  // Room for this many rows.
  QuantizedMatrix(Index rows, Index cols);

  // Replaces the rows held. graininess() covers the earlier ones too.
  template <class Stored>
  void assign(Context& context, View<const Stored> rows);

  // out = AᵀA·x, for an `out` that is stored by rows.
  void apply_normal(Context& context, View<const float> x, View<float> out);

  // Adds AᵀA to the lower triangle of `sum`.
  void add_gram(Context& context, Matrix<float>& sum) const;

  Graininess graininess() const;

 private:
  struct Tile;

  template <int Packs>
  void apply_to_strip(Context& context, View<const float> x, View<float> out);

  Tile& tile(Index down, Index across) const;

  const Index cols_, tiles_across_;
  Index rows_ = 0;
  Index streams_used_ = 0;  // of random numbers, so that no two roundings share one
  const Buffer<std::byte> memory_;
  RowMatrix<float> steps_;  // the value of one unit in each tile
  Vector<double> col_errors_;
  double row_error_ = 0, trace_ = 0;
  std::vector<RowMatrix<float>> sums_;
};

}  // namespace malocate
