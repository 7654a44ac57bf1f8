#include "bindings/support.hpp"
#include "pairs/double_samples.hpp"

namespace malocate::bindings {

void bind_pairs(py::module_& module) {
  module.def("double_samples", [](const py::object& data, int n_threads) {
    const auto observations = borrow_observations(data);
    auto pairs = run_unlocked(n_threads, py::none(), [&](Context& context) {
      return double_samples(context, observations);
    });
    const py::capsule owner(pairs.memory.release(),
                            [](void* memory) { delete[] static_cast<std::byte*>(memory); });
    const auto column = [&](auto* start) { return py::array(pairs.size, start, owner); };
    return py::make_tuple(column(pairs.rows), column(pairs.cols), column(pairs.first),
                          column(pairs.second));
  });
}

}  // namespace malocate::bindings
