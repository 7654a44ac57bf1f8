#include "lasso/pattern.hpp"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <utility>

#include "core/counting_sort.hpp"
#include "linalg/dense.hpp"

namespace malocate::lasso {
namespace {

using simd::kLanes;
using simd::load;
using simd::Pack;

std::vector<Index> even_chunks(const std::vector<std::int64_t>& starts) {
  const Index groups = std::ssize(starts) - 1;
  const Index target = std::max<Index>(2048, starts.back() / 256);
  std::vector<Index> chunks{0};
  for (Index group = 1; group <= groups; ++group) {
    if (group == groups || starts[group] - starts[chunks.back()] >= target) chunks.push_back(group);
  }
  return chunks;
}

// Calls body<packs>(offset, first group, end group) for every chunk of every panel of columns.
// A panel is at most four registers wide, so its slice of the gathered factor stays in cache.
template <class Scalar, class Body>
void for_panels(Context& context, const Grouping& groups, Index width, const Body& body) {
  for (Index offset = 0; offset < width; offset += 4 * kLanes<Scalar>) {
    context.for_each(std::ssize(groups.chunks) - 1, [&](Index chunk, int) {
      const Index begin = groups.chunks[chunk], end = groups.chunks[chunk + 1];
      switch ((width - offset) / kLanes<Scalar>) {
        case 1:
          return body.template operator()<1>(offset, begin, end);
        case 2:
          return body.template operator()<2>(offset, begin, end);
        case 3:
          return body.template operator()<3>(offset, begin, end);
        default:
          return body.template operator()<4>(offset, begin, end);
      }
    });
  }
}

// Shuffles are cheapest within 128 bits, or on whole blocks of 128 bits. So neighbouring lanes are
// added until each block holds parts of as many registers as it has lanes, and then whole blocks.
template <class Scalar, int kCount, std::size_t... kLane>
Pack<Scalar> add_pairs(Pack<Scalar> a, Pack<Scalar> b, std::index_sequence<kLane...>) {
  constexpr int kBlock = 16 / sizeof(Scalar);
  constexpr auto source = [](int lane, int odd) {
    const int block = lane / kBlock, within = lane % kBlock;
    if (kCount > kBlock) return (2 * block + odd) * kBlock + within;
    return 2 * within / kBlock * kLanes<Scalar> + block * kBlock + 2 * within % kBlock + odd;
  };
  return __builtin_shufflevector(a, b, source(kLane, 0)...) +
         __builtin_shufflevector(a, b, source(kLane, 1)...);
}

// Writes out the sum of each register pushed. Summing a batch of them as a tree takes two
// shuffles a register, where summing each alone takes up to four.
template <class Scalar>
class LaneSums {
 public:
  LaneSums(Scalar* out, bool add) : out_(out), add_(add) {}

  Pack<Scalar>& operator[](int slot) { return batch_[slot]; }

  void flush(int count) {
    const Pack<Scalar> sums = fold<kLanes<Scalar>>(batch_);
    if (count == kLanes<Scalar>) {
      simd::store(out_, add_ ? sums + load(out_) : sums);
    } else {
      for (int slot = 0; slot < count; ++slot) out_[slot] = sums[slot] + (add_ ? out_[slot] : 0);
    }
    out_ += count;
  }

 private:
  template <int kCount>
  [[gnu::always_inline]] static Pack<Scalar> fold(const Pack<Scalar>* packs) {
    if constexpr (kCount == 1) {
      return *packs;
    } else {
      return add_pairs<Scalar, kCount>(fold<kCount / 2>(packs),
                                       fold<kCount / 2>(packs + kCount / 2),
                                       std::make_index_sequence<kLanes<Scalar>>());
    }
  }

  Pack<Scalar> batch_[kLanes<Scalar>] = {};
  Scalar* out_;
  bool add_;
};

// Row g of out = Σ value(cell)·(row partner(cell) of in), over the cells of group g.
template <class Scalar, class Value>
void gather_rows(Context& context, const Grouping& groups, const Value& value, const Scalar* in,
                 Scalar* out, Index width, bool add) {
  constexpr int kStep = kLanes<Scalar>;
  for_panels<Scalar>(context, groups, width, [&]<int kPacks>(Index offset, Index begin, Index end) {
    const std::int32_t* partners = groups.partners.data();
    const auto add_cell = [&, panel = in + offset, width](Pack<Scalar>* sums, Index at) {
      const Scalar* row = panel + partners[at] * width;
      for (int i = 0; i < kPacks; ++i) sums[i] += value(at) * load(row + i * kStep);
    };
    for (Index group = begin; group < end; ++group) {
      Pack<Scalar> even[kPacks] = {}, odd[kPacks] = {};  // two chains hide the latency of an add
      Index at = groups.starts[group];
      const Index stop = groups.starts[group + 1];
      for (; at + 1 < stop; at += 2) add_cell(even, at), add_cell(odd, at + 1);
      if (at < stop) add_cell(even, at);
      Scalar* row = out + group * width + offset;
      for (int i = 0; i < kPacks; ++i, row += kStep) {
        simd::store(row, add ? even[i] + odd[i] + load(row) : even[i] + odd[i]);
      }
    }
  });
}

// Groups in one tile of the dense kernels.
constexpr Index kTile = 64;

// Calls visit(cell, group within the tile, partner) for each cell of the groups [begin, end).
template <class Visit>
void for_cells(const Grouping& groups, Index begin, Index end, const Visit& visit) {
  const std::int32_t* partners = groups.partners.data();
  for (Index group = begin; group < end; ++group) {
    for (Index at = groups.starts[group], stop = groups.starts[group + 1]; at < stop; ++at) {
      visit(at, group - begin, partners[at]);
    }
  }
}

// What gather_rows computes, by spreading the values over dense tiles.
template <class Scalar, class Value>
void multiply_tiles(Context& context, const Grouping& groups, const Value& value,
                    View<const Scalar> in, Scalar* out, bool add) {
  context.for_chunks(std::ssize(groups.starts) - 1, kTile, [&](Index begin, Index end, int) {
    RowMatrix<Scalar> tile = RowMatrix<Scalar>::Zero(end - begin, in.rows);
    for_cells(groups, begin, end,
              [&](Index at, Index row, Index col) { tile(row, col) = value(at); });
    multiply<Scalar>(context, tile, in, {out + begin * in.cols, end - begin, in.cols, in.cols, 1},
                     1, add);
  });
}

// What sample_line computes, by picking the cells out of dense tiles.
template <class Scalar>
void sample_line_tiles(Context& context, const Grouping& rows, const RowMatrix<Scalar>& stacked,
                       const RowMatrix<Scalar>& direction, Scalar* linear, Scalar* quadratic) {
  const Index n_rows = std::ssize(rows.starts) - 1, n_cols = stacked.rows() - n_rows;
  const RowMatrix<Scalar> right = stacked.bottomRows(n_cols).transpose();
  const RowMatrix<Scalar> right_step = direction.bottomRows(n_cols).transpose();
  context.for_chunks(n_rows, kTile, [&](Index begin, Index end, int) {
    const auto left = stacked.middleRows(begin, end - begin);
    const auto left_step = direction.middleRows(begin, end - begin);
    RowMatrix<Scalar> mixed(end - begin, n_cols), pure(end - begin, n_cols);
    multiply<Scalar>(context, left_step, right, mixed);
    multiply<Scalar>(context, left, right_step, mixed, 1, 1);
    multiply<Scalar>(context, left_step, right_step, pure);
    for_cells(rows, begin, end, [&](Index at, Index row, Index col) {
      linear[at] = mixed(row, col);
      quadratic[at] = pure(row, col);
    });
  });
}

}  // namespace

// Dense products run at about three times the rate of sparse ones, but moving a value to or from
// a tile costs as much as a sparse product with two registers.
bool Pattern::prefers_tiles(Index registers) const {
  return size() * (registers - 2) > 0.35 * n_rows() * n_cols() * registers;
}

Pattern::Pattern(Context& context, Index n_cols, std::vector<std::int64_t> starts,
                 std::vector<std::int32_t> cols)
    : rows_{std::move(starts), std::move(cols), {}} {
  if (size() > std::numeric_limits<std::int32_t>::max()) {
    throw std::length_error("data: more than 2^31 - 1 cells are observed or held at max_abs");
  }
  allocate_together(context, size(), cols_.partners, positions_);
  cols_.starts = sort_by_column(context, rows_.starts, rows_.partners.data(), n_cols,
                                [&](std::int32_t row, Index from, Index to) {
                                  cols_.partners[to] = row;
                                  positions_[to] = static_cast<std::int32_t>(from);
                                });
  rows_.chunks = even_chunks(rows_.starts);
  cols_.chunks = even_chunks(cols_.starts);
}

void Pattern::sample(Context& context, const RowMatrix<double>& stacked,
                     Vector<double>& values) const {
  constexpr int kStep = kLanes<double>;
  const Index width = stacked.cols();
  values.resize(size());
  if (width == 0) values.setZero();
  for_panels<double>(context, rows_, width, [&]<int kPacks>(Index offset, Index begin, Index end) {
    const double* right = &stacked(n_rows(), offset);
    const std::int32_t* cols = rows_.partners.data();
    LaneSums<double> sums(values.data() + rows_.starts[begin], offset > 0);
    int slot = 0;
    for (Index row = begin; row < end; ++row) {
      Pack<double> u[kPacks];
      for (int i = 0; i < kPacks; ++i) u[i] = load(&stacked(row, offset + i * kStep));
      for (Index at = rows_.starts[row], stop = rows_.starts[row + 1]; at < stop; ++at) {
        const double* v = right + cols[at] * width;
        Pack<double> product = u[0] * load(v);
        for (int i = 1; i < kPacks; ++i) product += u[i] * load(v + i * kStep);
        sums[slot] = product;
        if (++slot == kStep) sums.flush(kStep), slot = 0;
      }
    }
    sums.flush(slot);
  });
}

template <class Scalar>
void Pattern::sample_line(Context& context, const RowMatrix<Scalar>& stacked,
                          const RowMatrix<Scalar>& direction, Vector<Scalar>& linear,
                          Vector<Scalar>& quadratic) const {
  constexpr int kStep = kLanes<Scalar>;
  const Index width = stacked.cols();
  linear.resize(size());
  quadratic.resize(size());
  if (prefers_tiles(width / kStep)) {
    return sample_line_tiles(context, rows_, stacked, direction, linear.data(), quadratic.data());
  }
  for_panels<Scalar>(context, rows_, width, [&]<int kPacks>(Index offset, Index begin, Index end) {
    const Scalar* right = &stacked(n_rows(), offset);
    const Scalar* right_step = &direction(n_rows(), offset);
    const std::int32_t* cols = rows_.partners.data();
    LaneSums<Scalar> first(linear.data() + rows_.starts[begin], offset > 0);
    LaneSums<Scalar> second(quadratic.data() + rows_.starts[begin], offset > 0);
    int slot = 0;
    for (Index row = begin; row < end; ++row) {
      Pack<Scalar> u[kPacks], du[kPacks];
      for (int i = 0; i < kPacks; ++i) {
        u[i] = load(&stacked(row, offset + i * kStep));
        du[i] = load(&direction(row, offset + i * kStep));
      }
      for (Index at = rows_.starts[row], stop = rows_.starts[row + 1]; at < stop; ++at) {
        const Index start = cols[at] * width;
        Pack<Scalar> mixed = {}, pure = {};
        for (int i = 0; i < kPacks; ++i) {
          const Pack<Scalar> dv = load(right_step + start + i * kStep);
          mixed += du[i] * load(right + start + i * kStep) + u[i] * dv;
          pure += du[i] * dv;
        }
        first[slot] = mixed;
        second[slot] = pure;
        if (++slot == kStep) first.flush(kStep), second.flush(kStep), slot = 0;
      }
    }
    first.flush(slot);
    second.flush(slot);
  });
}

template <class Scalar>
void Pattern::multiply(Context& context, bool transposed, const Scalar* values, const Scalar* in,
                       Scalar* out, Index width, bool add) const {
  const auto run = [&](const Grouping& groups, Index n_partners, const auto& value) {
    if (prefers_tiles(width / kLanes<Scalar>)) {
      multiply_tiles<Scalar>(context, groups, value, {in, n_partners, width, width, 1}, out, add);
    } else {
      gather_rows(context, groups, value, in, out, width, add);
    }
  };
  if (transposed) {
    run(cols_, n_rows(), [values, from = positions_.data()](Index at) { return values[from[at]]; });
  } else {
    run(rows_, n_cols(), [values](Index at) { return values[at]; });
  }
}

template void Pattern::sample_line(Context&, const RowMatrix<float>&, const RowMatrix<float>&,
                                   Vector<float>&, Vector<float>&) const;
template void Pattern::sample_line(Context&, const RowMatrix<double>&, const RowMatrix<double>&,
                                   Vector<double>&, Vector<double>&) const;
template void Pattern::multiply(Context&, bool, const float*, const float*, float*, Index,
                                bool) const;
template void Pattern::multiply(Context&, bool, const double*, const double*, double*, Index,
                                bool) const;

}  // namespace malocate::lasso
