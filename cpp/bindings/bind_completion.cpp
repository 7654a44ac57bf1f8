#include "bayes/fit.hpp"
#include "bayes/regress_rows.hpp"
#include "bayes/survey.hpp"
#include "bindings/support.hpp"
#include "field/adjacent.hpp"
#include "field/kriging.hpp"
#include "gibbs/sampler.hpp"

namespace malocate::bindings {
namespace {

using namespace py::literals;

Array<double> predict_cells(const Array<double>& left, const Array<double>& right,
                            const Array<std::int64_t>& rows, const Array<std::int64_t>& cols) {
  if (left.ndim() != 2 || right.ndim() != 2 || left.shape(1) != right.shape(1) ||
      rows.size() != cols.size()) {
    throw std::invalid_argument("the shapes of the factors or of the indices do not match");
  }
  using Factor = Eigen::Map<const RowMatrix<double>>;
  const Factor u(left.data(), left.shape(0), left.shape(1));
  const Factor v(right.data(), right.shape(0), right.shape(1));
  Array<double> products(rows.size());
  const auto row = as_span(rows), col = as_span(cols);
  double* const out = products.mutable_data();
  run_unlocked(1, py::none(), [&](Context& context) {
    for (std::size_t at = 0; at < row.size(); ++at) {
      if (at % 65536 == 0) context.checkpoint();
      if (row[at] < 0 || row[at] >= u.rows() || col[at] < 0 || col[at] >= v.rows()) {
        throw std::invalid_argument("an index lies outside the shape");
      }
      out[at] = u.row(row[at]).dot(v.row(col[at]));
    }
  });
  return products;
}

// Borrows an array that is an attribute of `owner`.
template <class Scalar>
std::span<const Scalar> borrow(py::handle owner, const char* name) {
  const py::object array = owner.attr(name);
  if (!py::isinstance<Array<Scalar>>(array))
    throw py::type_error(std::string(name) + ": wrong type");
  return as_span(array.cast<Array<Scalar>>());
}

template <class Value>
void read(py::handle owner, const char* name, Value& value) {
  value = owner.attr(name).cast<Value>();
}

py::dict survey(const py::object& data, Index most_levels) {
  const auto found = bayes::survey(borrow_observations(data), most_levels);
  return py::dict("low"_a = found.low, "high"_a = found.high, "mean"_a = found.mean,
                  "deviation"_a = found.deviation, "are_whole"_a = found.are_whole,
                  "levels"_a = found.levels, "highest_count"_a = found.highest_count,
                  "scale_ratios"_a = found.scale_ratios);
}

py::dict search(const py::object& data, const py::object& assumed, const py::object& earlier,
                std::uint64_t seed, int n_threads, const py::object& progress) {
  const Observations observations = borrow_observations(data);
  bayes::Assumptions assumptions;
  read(assumed, "caution", assumptions.caution);
  read(assumed, "unevenness", assumptions.unevenness);
  read(assumed, "max_rounds", assumptions.max_rounds);
  std::optional<bayes::Start> start;
  if (!earlier.is_none()) {
    read(earlier, "left", start.emplace().factors[0]);
    read(earlier, "right", start->factors[1]);
    read(earlier, "offset", start->offset);
    read(earlier, "noise_variance", start->noise_variance);
  }
  auto fit = run_unlocked(n_threads, progress, [&](Context& context) {
    return bayes::fit(context, observations, assumptions, start, seed);
  });
  return py::dict("factors"_a = std::move(fit.factors), "offset"_a = fit.offset,
                  "doubts"_a = std::move(fit.doubts), "mean_doubts"_a = std::move(fit.mean_doubts),
                  "noise_scales"_a = std::move(fit.noise_scales), "noise"_a = fit.noise_variance,
                  "spreads"_a = std::move(fit.spreads), "features"_a = std::move(fit.features),
                  "blocks"_a = std::move(fit.links.blocks),
                  "places"_a = std::move(fit.links.places), "freedom"_a = fit.degrees_of_freedom,
                  "error"_a = fit.error, "cells"_a = fit.cells,
                  "repeat_variance"_a = fit.repeat_variance, "converged"_a = fit.converged,
                  "textbook"_a = fit.textbook);
}

py::list sample(const py::list& given_markets, const py::list& given_terms,
                const py::object& given_schedule, std::uint64_t seed, int n_threads,
                const py::object& progress) {
  std::vector<gibbs::Market> markets;
  for (const py::handle given : given_markets) {
    gibbs::Market& market = markets.emplace_back();
    market.rows = borrow<std::int64_t>(given, "rows");
    market.cols = borrow<std::int64_t>(given, "cols");
    market.low = borrow<float>(given, "low");
    market.high = borrow<float>(given, "high");
    market.weights = borrow<float>(given, "weights");
    read(given, "start", market.start);
    read(given, "noise", market.noise);
    read(given, "noise_evidence", market.noise_evidence);
    read(given, "least_variance", market.least_variance);
    read(given, "has_fixed_noise", market.has_fixed_noise);
  }
  std::vector<gibbs::Term> terms;
  for (const py::handle given : given_terms) {
    gibbs::Term& term = terms.emplace_back();
    read(given, "side", term.side);
    read(given, "size", term.size);
    read(given, "nodes", term.nodes);
    read(given, "links", term.links);
    read(given, "basis", term.basis);
    read(given, "variances", term.variances);
  }
  gibbs::Schedule schedule;
  read(given_schedule, "warm_up", schedule.warm_up);
  read(given_schedule, "sweeps", schedule.sweeps);
  read(given_schedule, "draws", schedule.draws);
  auto summaries = run_unlocked(n_threads, progress, [&](Context& context) {
    return gibbs::sample(context, markets, terms, schedule, seed);
  });
  py::list results;
  for (gibbs::Summary& summary : summaries) {
    results.append(
        py::dict("mean"_a = std::move(summary.mean), "doubts"_a = std::move(summary.doubts),
                 "mean_doubts"_a = std::move(summary.mean_doubts),
                 "noises"_a = std::move(summary.noises), "draws"_a = std::move(summary.draws)));
  }
  return results;
}

RowMatrix<double> adjacent_sums(const Array<std::int64_t>& rows, const Array<std::int64_t>& cols,
                                const Array<double>& straight, const Array<double>& diagonal,
                                Index height, Index width) {
  return field::adjacent_sums(as_span(rows), as_span(cols), as_span(straight), as_span(diagonal),
                              {height, width});
}

py::tuple krige(const py::object& cells, const py::object& given_kernel,
                const Array<std::int64_t>& rows, const Array<std::int64_t>& cols, int n_threads) {
  const auto known_cols = borrow<std::int64_t>(cells, "cols");
  const auto values = borrow<float>(cells, "values");
  const Index count = std::ssize(known_cols);
  const field::Known known{
      borrow<std::int64_t>(cells, "starts"),
      known_cols,
      {values.data(), count, std::ssize(values) / std::max<Index>(count, 1)},
      {borrow<double>(cells, "row_positions"), borrow<double>(cells, "col_positions")},
      borrow<float>(cells, "weights")};
  field::Kernel kernel;
  read(given_kernel, "row_reach", kernel.reach[0]);
  read(given_kernel, "col_reach", kernel.reach[1]);
  read(given_kernel, "smoothness", kernel.smoothness);
  read(given_kernel, "nugget", kernel.nugget);
  read(given_kernel, "elongation", kernel.elongation);
  read(given_kernel, "spike", kernel.spike);
  auto kriged = run_unlocked(n_threads, py::none(), [&](Context& context) {
    return field::krige(context, known, kernel, as_span(rows), as_span(cols));
  });
  return py::make_tuple(std::move(kriged.means), std::move(kriged.doubts),
                        std::move(kriged.energies));
}

py::tuple regress_rows(const py::object& data, const RowMatrix<double>& design,
                       const Matrix<double>& metric, int n_threads, const Array<double>& weights) {
  const Observations observations = borrow_observations(data);
  auto rows = run_unlocked(n_threads, py::none(), [&](Context& context) {
    return bayes::regress_rows(context, observations, design, metric, as_span(weights));
  });
  return py::make_tuple(std::move(rows.means), std::move(rows.doubts));
}

}  // namespace

void bind_completion(py::module_& module) {
  module.def("predict_cells", &predict_cells);
  module.def("survey", &survey);
  module.def("search", &search);
  module.def("sample", &sample);
  module.def("adjacent_sums", &adjacent_sums);
  module.def("krige", &krige);
  module.def("regress_rows", &regress_rows, "data"_a, "design"_a, "metric"_a, "n_threads"_a,
             "weights"_a = py::tuple());
}

}  // namespace malocate::bindings
