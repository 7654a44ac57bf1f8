#include "pairs/double_samples.hpp"

#include <unordered_map>
#include <vector>

namespace malocate {

DoubleSamples double_samples(Context&, const Observations& data) {
  const Index most = data.size() / 2;
  DoubleSamples pairs{0, make_buffer<std::int64_t>(most), make_buffer<std::int64_t>(most),
                      make_buffer<double>(most), make_buffer<double>(most)};
  std::unordered_map<std::uint64_t, double> waiting;
  for (Index i = 0; i < data.size(); ++i) {
    const auto key = static_cast<std::uint64_t>(data.rows[i]) * data.n_cols + data.cols[i];
    const auto [entry, is_first] = waiting.try_emplace(key, data.values[i]);
    if (is_first) continue;
    pairs.rows[pairs.size] = data.rows[i];
    pairs.cols[pairs.size] = data.cols[i];
    pairs.first[pairs.size] = entry->second;
    pairs.second[pairs.size++] = data.values[i];
    waiting.erase(entry);
  }
  return pairs;
}

}  // namespace malocate
