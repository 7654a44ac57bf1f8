#include "linalg/dense.hpp"

namespace malocate {
namespace {

template <class Scalar, class Use>
void with_map(View<const Scalar> view, const Use& use) {
  using Stride = Eigen::OuterStride<>;
  if (view.row_stride == 1) {
    use(Eigen::Map<const Matrix<Scalar>, 0, Stride>(view.data, view.rows, view.cols,
                                                    Stride(view.col_stride)));
  } else {
    use(Eigen::Map<const RowMatrix<Scalar>, 0, Stride>(view.data, view.rows, view.cols,
                                                       Stride(view.row_stride)));
  }
}

}  // namespace

template <class Scalar>
void multiply(Context& context, View<const Scalar> a, View<const Scalar> b, View<Scalar> out,
              Scalar scale, Scalar keep) {
  if (out.row_stride != 1) {
    return multiply(context, b.transposed(), a.transposed(), out.transposed(), scale, keep);
  }
  Eigen::Map<Matrix<Scalar>, 0, Eigen::OuterStride<>> result(out.data, out.rows, out.cols,
                                                             Eigen::OuterStride<>(out.col_stride));
  if (keep == 0) result.setZero();
  result *= keep;
  with_map(a, [&](const auto& left) {
    with_map(b, [&](const auto& right) {
      context.for_chunks(out.rows, 384, [&](Index begin, Index end, int) {
        result.middleRows(begin, end - begin).noalias() +=
            scale * left.middleRows(begin, end - begin) * right;
      });
    });
  });
}

template void multiply(Context&, View<const float>, View<const float>, View<float>, float, float);
template void multiply(Context&, View<const double>, View<const double>, View<double>, double,
                       double);

}  // namespace malocate
