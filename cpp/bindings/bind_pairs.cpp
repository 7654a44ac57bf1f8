#include "bindings/support.hpp"
#include "pairs/double_samples.hpp"

namespace malocate::bindings {
namespace {

template <class Scalar>
Array<Scalar> adopt_buffer(Buffer<Scalar> buffer, Index size) {
  const py::capsule owner(buffer.get(), [](void* data) { delete[] static_cast<Scalar*>(data); });
  return Array<Scalar>(size, buffer.release(), owner);
}

}  // namespace

void bind_pairs(py::module_& module) {
  module.def("double_samples", [](const py::object& data, int n_threads) {
    const auto observations = borrow_observations(data);
    auto pairs = run_unlocked(n_threads, py::none(), [&](Context& context) {
      return double_samples(context, observations);
    });
    return py::make_tuple(adopt_buffer(std::move(pairs.rows), pairs.size),
                          adopt_buffer(std::move(pairs.cols), pairs.size),
                          adopt_buffer(std::move(pairs.first), pairs.size),
                          adopt_buffer(std::move(pairs.second), pairs.size));
  });
}

}  // namespace malocate::bindings
