#include "bindings/support.hpp"
#include "linalg/blocks.hpp"
#include "svd/randomized_svd.hpp"

namespace malocate::bindings {
namespace {

// count, tol, seed, the power method's steps and oversamples, fix_signs, max_steps
using SvdOptions =
    std::tuple<Index, double, std::uint64_t, std::optional<std::pair<Index, Index>>, bool, Index>;

// A matrix known only by its products: multiply(x, transposed) is a Python function.
template <class Scalar>
class PythonOperator final : public Operator<Scalar> {
 public:
  PythonOperator(const py::function& multiply, Index rows, Index cols)
      : Operator<Scalar>(rows, cols), multiply_(multiply) {}

  // Timing the products would make results vary, so they are taken for those of a thin matrix.
  double cost() const override {
    return 2.0 * std::min<Index>(this->size(), 500) * std::max(this->rows, this->cols);
  }

  void apply(Context&, bool transposed, View<const Scalar> x, View<Scalar> out) override {
    const py::gil_scoped_acquire locked;
    const Array<Scalar> image = multiply_(to_rows<Scalar>(x), transposed);
    if (image.size() != out.rows * out.cols)
      throw std::length_error("a product has the wrong size");
    for (Index row = 0; row < out.rows; ++row) {
      std::copy_n(image.data() + row * out.cols, out.cols, &out(row, 0));
    }
  }

 private:
  const py::function& multiply_;
};

template <class MakeOperator>
py::tuple decompose(const MakeOperator& make_operator, const SvdOptions& options, int n_threads,
                    const py::object& progress) {
  SvdSettings settings;
  std::optional<std::pair<Index, Index>> match;
  std::tie(settings.count, settings.tol, settings.seed, match, settings.fix_signs,
           settings.max_steps) = options;
  if (match) settings.match = PowerMethod{match->first, match->second};
  auto svd = run_unlocked(n_threads, progress, [&](Context& context) {
    return randomized_svd(context, *make_operator(), settings);
  });
  return py::make_tuple(std::move(svd.left), std::move(svd.values), std::move(svd.right),
                        svd.converged, svd.in_range);
}

template <class Scalar>
py::tuple dense_svd(const py::array_t<Scalar, 0>& matrix, const SvdOptions& options, int n_threads,
                    const py::object& progress) {
  constexpr Index kBytes = sizeof(Scalar);
  const View<const Scalar> view(matrix.data(), matrix.shape(0), matrix.shape(1),
                                matrix.strides(0) / kBytes, matrix.strides(1) / kBytes);
  return decompose([&] { return dense_operator(view); }, options, n_threads, progress);
}

template <class Scalar, class Integer>
py::tuple sparse_svd(const Array<Scalar>& values, const Array<Integer>& indices,
                     const Array<Integer>& starts, std::pair<Index, Index> shape, bool by_rows,
                     const SvdOptions& options, int n_threads, const py::object& progress) {
  const Compressed<Scalar, Integer> sparse{shape.first,     shape.second,     by_rows,
                                           as_span(starts), as_span(indices), as_span(values)};
  return decompose([&] { return sparse_operator(sparse); }, options, n_threads, progress);
}

template <class Scalar>
py::tuple operator_svd(const Array<Scalar>& /* of its type */, const py::function& multiply,
                       std::pair<Index, Index> shape, const SvdOptions& options, int n_threads,
                       const py::object& progress) {
  PythonOperator<Scalar> matrix(multiply, shape.first, shape.second);
  return decompose([&] { return &matrix; }, options, n_threads, progress);
}

}  // namespace

// pybind11 first tries every overload without converting, so arrays of these types are not copied.
void bind_svd(py::module_& module) {
  module.def("dense_svd", dense_svd<double>).def("dense_svd", dense_svd<float>);
  module.def("operator_svd", operator_svd<double>).def("operator_svd", operator_svd<float>);
  module.def("sparse_svd", sparse_svd<double, std::int64_t>)
      .def("sparse_svd", sparse_svd<double, std::int32_t>)
      .def("sparse_svd", sparse_svd<float, std::int64_t>)
      .def("sparse_svd", sparse_svd<float, std::int32_t>);
}

}  // namespace malocate::bindings
