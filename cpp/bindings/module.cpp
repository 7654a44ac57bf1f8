#include "bindings/support.hpp"
#include "core/simd.hpp"

namespace malocate::bindings {

void bind_svd(py::module_& module);
void bind_lasso(py::module_& module);
void bind_pairs(py::module_& module);
void bind_normal(py::module_& module);
void bind_completion(py::module_& module);

}  // namespace malocate::bindings

// Only functions are bound: a bound class would be registered once per variant, and clash.
PYBIND11_MODULE(MALOCATE_MODULE, module) {
  using namespace malocate::bindings;
  module.attr("vector_bits") = 8 * malocate::simd::kBytes;
  bind_svd(module);
  bind_lasso(module);
  bind_pairs(module);
  bind_normal(module);
  bind_completion(module);
}
