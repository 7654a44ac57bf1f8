#include "pairs/double_samples.hpp"

#include <limits>
#include <stdexcept>

#include "pairs/methods.hpp"

namespace malocate {

DoubleSamples::DoubleSamples(Index size)
    : size(size),
      memory(make_buffer<std::byte>(2 * size * (sizeof(*rows) + sizeof(*first)))),
      rows(reinterpret_cast<std::int64_t*>(memory.get())),
      cols(rows + size),
      first(reinterpret_cast<double*>(cols + size)),
      second(first + size) {}

DoubleSamples double_samples(Context& context, const Observations& data) {
  // Past these sizes a table takes more than 4 MB, and partitioning repays its extra passes.
  constexpr Index kCachedCells = 1 << 20, kCachedObservations = 1 << 17;

  if (data.size() > std::numeric_limits<std::int32_t>::max()) {
    throw std::length_error("data has more than the limit of 2^31 - 1 observations");
  }
  if (data.size() < 2) return DoubleSamples(0);
  if (auto found = pairs::pair_if_sorted(context, data)) return std::move(*found);
  if (data.n_rows * data.n_cols <= std::min(kCachedCells, data.size())) {
    return pairs::pair_by_cell(context, data);
  }
  if (data.size() > kCachedObservations && pairs::can_partition(data)) {
    return pairs::pair_by_partition(context, data);
  }
  return pairs::pair_by_hash(data);
}

}  // namespace malocate
