// What every binding needs: arrays in and out without copies, and running without the GIL.
#pragma once

#include <pybind11/eigen.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <chrono>
#include <span>
#include <stdexcept>

#include "core/context.hpp"
#include "core/observations.hpp"

namespace malocate::bindings {

namespace py = pybind11;

template <class Scalar>
using Array = py::array_t<Scalar, py::array::c_style>;

template <class Scalar>
std::span<const Scalar> as_span(const Array<Scalar>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

// Borrows the arrays of a malocate.Observations, which must outlive the result.
inline Observations borrow_observations(const py::object& data) {
  const auto borrow = [&]<class Scalar>(const char* name, Scalar) {
    const py::object array = data.attr(name);
    if (!py::isinstance<Array<Scalar>>(array)) throw py::type_error("data: not Observations");
    return as_span(array.cast<Array<Scalar>>());
  };
  const auto [n_rows, n_cols] = data.attr("shape").cast<std::pair<Index, Index>>();
  const Observations borrowed{borrow("rows", std::int64_t{}), borrow("cols", std::int64_t{}),
                              borrow("values", double{}), n_rows, n_cols};
  if (borrowed.cols.size() != borrowed.rows.size() ||
      borrowed.values.size() != borrowed.rows.size()) {
    throw std::invalid_argument("data: rows, cols and values differ in length");
  }
  return borrowed;
}

// Returns work(context), run without the GIL. Checkpoints take it back at most every 50 ms, to
// notice Ctrl-C and to call `progress` (or None) with the share done, which never falls.
template <class Work>
auto run_unlocked(int n_threads, const py::object& progress, const Work& work) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kPollInterval = std::chrono::milliseconds(50);
  auto last_poll = Clock::now();
  double furthest = 0;
  const py::gil_scoped_release unlocked;
  Context context(n_threads, [&](double done) {
    furthest = std::max(furthest, done);
    if (Clock::now() - last_poll < kPollInterval) return;
    const py::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (!progress.is_none()) progress(furthest);
    last_poll = Clock::now();
  });
  return work(context);
}

}  // namespace malocate::bindings
