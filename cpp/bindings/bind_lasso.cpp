#include "bindings/support.hpp"

namespace malocate::bindings {

void bind_lasso(py::module_&) {}

}  // namespace malocate::bindings
