#include "bindings/support.hpp"

namespace malocate::bindings {

void bind_completion(py::module_&) {}

}  // namespace malocate::bindings
