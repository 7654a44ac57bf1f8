#include "bindings/support.hpp"

namespace malocate::bindings {

void bind_pairs(py::module_&) {}

}  // namespace malocate::bindings
