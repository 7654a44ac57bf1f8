#include "bindings/support.hpp"
#include "normal/normal.hpp"

namespace malocate::bindings {

void bind_normal(py::module_& module) {
  module.def("fit_normal",
             [](normal::Table table, const Vector<double>& least_noise, int n_threads) {
               auto [mean, precision] = run_unlocked(n_threads, py::none(), [&](Context& context) {
                 return normal::fit(context, table, least_noise);
               });
               return std::pair(std::move(mean), std::move(precision));
             });

  module.def("expect_normal", [](normal::Table table, const Vector<double>& mean,
                                 const RowMatrix<double>& precision, int n_threads) {
    return run_unlocked(n_threads, py::none(), [&](Context& context) {
      return normal::expect(context, table, {mean, precision});
    });
  });
}

}  // namespace malocate::bindings
