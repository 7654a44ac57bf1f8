#include "bindings/support.hpp"
#include "lasso/solver.hpp"

namespace malocate::bindings {

void bind_lasso(py::module_& module) {
  module.def(
      "solve_nuclear",
      [](const py::object& data, bool square_root, double penalty, double max_abs, Index max_rank,
         double tol, Index max_iter, RowMatrix<double> left, RowMatrix<double> right,
         std::uint64_t seed, int n_threads, const py::object& progress) {
        const Observations observations = borrow_observations(data);
        if (left.rows() != observations.n_rows || right.rows() != observations.n_cols ||
            left.cols() != right.cols()) {
          throw std::invalid_argument("warm_start: its factors do not match the data's shape");
        }
        const lasso::Settings settings{square_root ? lasso::Loss::kNorm : lasso::Loss::kHalfSquares,
                                       penalty,
                                       max_abs,
                                       max_rank,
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
      py::arg("max_rank"), py::arg("tol"), py::arg("max_iter"), py::arg("left"), py::arg("right"),
      py::arg("seed"), py::arg("n_threads"), py::arg("progress"));
}

}  // namespace malocate::bindings
