#include "bindings/support.hpp"

namespace malocate::bindings {

void bind_svd(py::module_&) {}

}  // namespace malocate::bindings
