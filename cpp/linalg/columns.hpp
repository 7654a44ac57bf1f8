// Sorting and rotating columns, for the eigenvalue and singular value solvers.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/types.hpp"

namespace malocate {

using Order = std::vector<Index>;

inline Order descending(const Vector<double>& values) {
  Order order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](Index a, Index b) { return values[a] > values[b]; });
  return order;
}

template <class Column>
void rotate(Column&& x, Column&& y, double cosine, double sine) {
  for (Index i = 0; i < x.size(); ++i) {
    const double old = x[i];
    x[i] = cosine * old + sine * y[i];
    y[i] = cosine * y[i] - sine * old;
  }
}

}  // namespace malocate
