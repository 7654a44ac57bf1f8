#include "bindings/support.hpp"
#include "lasso/refill.hpp"
#include "lasso/solver.hpp"

namespace malocate::bindings {
namespace {

template <class Scalar>
void bind_refill(py::module_& module) {
  module.def(
      "refill",
      [](Array<Scalar> table, const Array<bool>& missing, double shrinkage, Index first_rank,
         Index max_rank, std::pair<double, double> limits, double tol, Index max_iter,
         std::uint64_t seed, int n_threads, const py::object& progress) {
        if (table.ndim() != 2 || table.size() == 0 || missing.size() != table.size()) {
          throw std::invalid_argument("table and missing must be matrices of one shape");
        }
        const View<Scalar> view(table.mutable_data(), table.shape(0), table.shape(1),
                                table.shape(1), 1);
        auto result = run_unlocked(n_threads, progress, [&](Context& context) {
          return lasso::refill(
              context, view, missing.data(),
              {shrinkage, first_rank, max_rank, limits.first, limits.second, tol, max_iter, seed});
        });
        return py::make_tuple(std::move(result.left), std::move(result.right), result.iterations,
                              result.converged);
      },
      py::arg("table").noconvert(), py::arg("missing"), py::arg("shrinkage"), py::arg("first_rank"),
      py::arg("max_rank"), py::arg("limits"), py::arg("tol"), py::arg("max_iter"), py::arg("seed"),
      py::arg("n_threads"), py::arg("progress"));
}

}  // namespace

void bind_lasso(py::module_& module) {
  bind_refill<float>(module);
  bind_refill<double>(module);
  module.def(
      "solve_nuclear",
      [](const py::object& data, bool square_root, double penalty, double max_abs, double tol,
         Index max_iter, RowMatrix<double> left, RowMatrix<double> right, std::uint64_t seed,
         int n_threads, const py::object& progress) {
        const Observations observations = borrow_observations(data);
        if (left.rows() != observations.n_rows || right.rows() != observations.n_cols ||
            left.cols() != right.cols()) {
          throw std::invalid_argument("warm_start: its factors do not match the data's shape");
        }
        const lasso::Settings settings{square_root ? lasso::Loss::kNorm : lasso::Loss::kHalfSquares,
                                       penalty,
                                       max_abs,
                                       tol,
                                       max_iter,
                                       seed};
        auto solution = run_unlocked(n_threads, progress, [&](Context& context) {
          return lasso::solve(context, observations, settings, {std::move(left), std::move(right)});
        });
        return py::make_tuple(std::move(solution.factors.left), std::move(solution.factors.right),
                              solution.objective, solution.gap, solution.iterations,
                              solution.converged);
      },
      py::arg("data"), py::arg("square_root"), py::arg("penalty"), py::arg("max_abs"),
      py::arg("tol"), py::arg("max_iter"), py::arg("left"), py::arg("right"), py::arg("seed"),
      py::arg("n_threads"), py::arg("progress"));
}

}  // namespace malocate::bindings
