#include "core/observations.hpp"

#include <limits>
#include <numeric>
#include <stdexcept>

#include "core/buffer.hpp"
#include "core/counting_sort.hpp"

namespace malocate {
namespace {

constexpr Index kItemsPerTask = 1 << 17;

// One record, so that sorting writes to one place and not three.
struct Entry {
  std::int32_t row, col;
  double value;
};

// Checks the indices, and says whether a stable sort by row alone leaves each row in order.
bool columns_are_in_order(Context& context, const Observations& data) {
  std::atomic<bool> by_column = true, by_cell = true;
  context.for_chunks(data.size(), kItemsPerTask, [&](Index begin, Index end, int) {
    const std::int64_t *rows = data.rows.data(), *cols = data.cols.data();
    Index outside = 0, columns_falling = 0, cells_falling = 0;
    for (Index i = begin; i < end; ++i) {
      outside +=
          (rows[i] < 0) | (rows[i] >= data.n_rows) | (cols[i] < 0) | (cols[i] >= data.n_cols);
    }
    if (outside > 0) throw std::invalid_argument("data: an index lies outside the shape");
    for (Index i = std::max<Index>(begin, 1); i < end; ++i) {
      columns_falling += cols[i] < cols[i - 1];
      cells_falling += rows[i] < rows[i - 1] + (cols[i] < cols[i - 1]);
    }
    if (columns_falling > 0) by_column = false;
    if (cells_falling > 0) by_cell = false;
  });
  return by_column || by_cell;
}

template <class Read>
std::vector<std::int64_t> sort_entries(Context& context, Index size, std::int32_t Entry::* key,
                                       Index n_keys, const Read& read, Entry* sorted) {
  return counting_sort(
      context, size, n_keys, [&](Index i) { return read(i).*key; },
      [&](Index begin, Index end, const auto& claim) {
        for (Index i = begin; i < end; ++i) {
          const Entry entry = read(i);
          sorted[claim(entry.*key)] = entry;
        }
      });
}

// Fills `cells` from entries sorted by row and then column, whose rows begin at `starts`.
void merge_repeats(Context& context, const Entry* entries, const std::vector<std::int64_t>& starts,
                   ObservedCells& cells) {
  const Index grain = ceil_div(cells.n_rows, starts.back() / kItemsPerTask + 1);
  cells.starts.resize(cells.n_rows + 1);
  context.for_chunks(cells.n_rows, grain, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      Index distinct = starts[row] < starts[row + 1];
      for (Index at = starts[row] + 1; at < starts[row + 1]; ++at) {
        distinct += entries[at].col != entries[at - 1].col;
      }
      cells.starts[row + 1] = distinct;
    }
  });
  std::partial_sum(cells.starts.begin(), cells.starts.end(), cells.starts.begin());
  allocate_together(context, cells.starts.back(), cells.means, cells.cols, cells.counts);

  std::vector<double> scatters(ceil_div(cells.n_rows, grain));
  context.for_chunks(cells.n_rows, grain, [&](Index begin, Index end, int) {
    double scatter = 0;
    for (Index at = starts[begin], kept = cells.starts[begin]; at < starts[end]; ++kept) {
      auto [row, col, mean] = entries[at++];
      double count = 1;
      for (; at < starts[row + 1] && entries[at].col == col; ++at) {  // Welford's update
        const double step = entries[at].value - mean;
        mean += step / ++count;
        scatter += step * (entries[at].value - mean);
      }
      cells.cols[kept] = col;
      cells.means[kept] = mean;
      cells.counts[kept] = static_cast<float>(count);
    }
    scatters[begin / grain] = scatter;
  });
  cells.scatter = std::accumulate(scatters.begin(), scatters.end(), 0.0);
}

}  // namespace

ObservedCells collapse_repeats(Context& context, const Observations& data, double unit) {
  if (std::max(data.n_rows, data.n_cols) > std::numeric_limits<std::int32_t>::max()) {
    throw std::invalid_argument("data: a side of the shape exceeds 2^31 - 1");
  }
  const Index size = data.size();
  const auto read = [&](Index i) {
    return Entry{static_cast<std::int32_t>(data.rows[i]), static_cast<std::int32_t>(data.cols[i]),
                 data.values[i] / unit};
  };
  const auto sorted = make_buffer<Entry>(size);
  std::vector<std::int64_t> starts;
  if (columns_are_in_order(context, data)) {
    starts = sort_entries(context, size, &Entry::row, data.n_rows, read, sorted.get());
  } else {
    const auto by_col = make_buffer<Entry>(size);
    sort_entries(context, size, &Entry::col, data.n_cols, read, by_col.get());
    const auto reread = [from = by_col.get()](Index i) { return from[i]; };
    starts = sort_entries(context, size, &Entry::row, data.n_rows, reread, sorted.get());
  }
  ObservedCells cells;
  cells.n_rows = data.n_rows, cells.n_cols = data.n_cols;
  if (data.n_rows > 0) merge_repeats(context, sorted.get(), starts, cells);
  return cells;
}

}  // namespace malocate
