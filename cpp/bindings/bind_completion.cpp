#include "bayes/fit.hpp"
#include "bayes/regress_rows.hpp"
#include "bindings/support.hpp"

namespace malocate::bindings {
namespace {

Array<double> predict_cells(const Array<double>& left, const Array<double>& right,
                            const Array<std::int64_t>& rows, const Array<std::int64_t>& cols) {
  if (left.ndim() != 2 || right.ndim() != 2 || left.shape(1) != right.shape(1) ||
      rows.size() != cols.size()) {
    throw std::invalid_argument("the shapes of the factors or of the indices do not match");
  }
  using Factor = Eigen::Map<const RowMatrix<double>>;
  const Factor u(left.data(), left.shape(0), left.shape(1));
  const Factor v(right.data(), right.shape(0), right.shape(1));
  Array<double> products(rows.size());
  const auto row = as_span(rows), col = as_span(cols);
  double* const out = products.mutable_data();
  run_unlocked(1, py::none(), [&](Context& context) {
    for (std::size_t at = 0; at < row.size(); ++at) {
      if (at % 65536 == 0) context.checkpoint();
      if (row[at] < 0 || row[at] >= u.rows() || col[at] < 0 || col[at] >= v.rows()) {
        throw std::invalid_argument("an index lies outside the shape");
      }
      out[at] = u.row(row[at]).dot(v.row(col[at]));
    }
  });
  return products;
}

using StartTuple = std::tuple<RowMatrix<double>, RowMatrix<double>, double, double>;

py::tuple fit_bayes(const py::object& data, const py::object& assumed,
                    std::optional<StartTuple> earlier, std::uint64_t seed, int n_threads,
                    const py::object& progress) {
  const Observations observations = borrow_observations(data);
  const bayes::Assumptions assumptions{.caution = assumed.attr("caution").cast<double>(),
                                       .unevenness = assumed.attr("unevenness").cast<double>(),
                                       .tail = assumed.attr("tail").cast<double>(),
                                       .proportional = assumed.attr("proportional").cast<bool>(),
                                       .max_rounds = assumed.attr("max_rounds").cast<int>()};
  std::optional<bayes::Start> start;
  if (earlier) {
    auto& [left, right, offset, noise_variance] = *earlier;
    start = {{std::move(left), std::move(right)}, offset, noise_variance};
  }
  auto fit = run_unlocked(n_threads, progress, [&](Context& context) {
    return bayes::fit(context, observations, assumptions, start, seed);
  });
  return py::make_tuple(std::move(fit.factors), fit.offset, std::move(fit.doubts),
                        std::move(fit.noise_scales), fit.noise_variance, fit.degrees_of_freedom,
                        fit.converged,
                        py::make_tuple(fit.textbook, fit.cells, fit.repeats, fit.repeat_variance));
}

py::tuple regress_rows(const py::object& data, const RowMatrix<double>& design,
                       const Matrix<double>& metric, int n_threads) {
  const Observations observations = borrow_observations(data);
  auto rows = run_unlocked(n_threads, py::none(), [&](Context& context) {
    return bayes::regress_rows(context, observations, design, metric);
  });
  return py::make_tuple(std::move(rows.means), std::move(rows.doubts));
}

}  // namespace

void bind_completion(py::module_& module) {
  module.def("predict_cells", &predict_cells);
  module.def("fit_bayes", &fit_bayes);
  module.def("regress_rows", &regress_rows);
}

}  // namespace malocate::bindings
