// Operations on vector registers that the dense and sparse kernels share.
#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#include <cstdint>
#include <type_traits>
#include <utility>

#include "core/simd.hpp"
#include "core/types.hpp"

namespace malocate::packs {

using simd::kLanes;
using simd::Pack;

#if defined(__AVX2__) && !defined(__AVX512F__)
template <class Scalar>
inline __m256i first_lanes(Index count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count * sizeof(Scalar) / 4)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif

// The first `count` lanes, with zeros after them. Memory past them is not touched.
template <class Scalar>
inline Pack<Scalar> load_first(const Scalar* from, Index count) {
#if defined(__AVX512F__)
  return Pack<Scalar>(_mm512_maskz_loadu_ps((1u << count * sizeof(Scalar) / 4) - 1, from));
#elif defined(__AVX2__)
  return Pack<Scalar>(
      _mm256_maskload_ps(reinterpret_cast<const float*>(from), first_lanes<Scalar>(count)));
#else
  if (count == kLanes<Scalar>) return simd::load(from);
  Pack<Scalar> pack{};
  for (Index lane = 0; lane < count; ++lane) pack[lane] = from[lane];
  return pack;
#endif
}

template <class Scalar>
inline void store_first(Scalar* to, Pack<Scalar> pack, Index count) {
  if (count == kLanes<Scalar>) return simd::store(to, pack);
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, (1u << count * sizeof(Scalar) / 4) - 1, __m512(pack));
#else
  for (Index lane = 0; lane < count; ++lane) to[lane] = pack[lane];
#endif
}

template <class Lanes>
inline Lanes magnitude(Lanes x) {
  return x < 0 ? -x : x;
}

// Adds the lanes up by halves.
template <class Scalar, int Bytes = simd::kBytes, class Lanes>
inline Scalar sum(Lanes pack) {
  if constexpr (Bytes == 2 * sizeof(Scalar)) {
    return pack[0] + pack[1];
  } else {
    typedef Scalar Half __attribute__((vector_size(Bytes / 2)));
    Half halves[2];
    std::memcpy(halves, &pack, Bytes);
    return sum<Scalar, Bytes / 2>(halves[0] + halves[1]);
  }
}

template <class Stored, class Scalar>
inline void store_rounded(Scalar* to, Pack<Stored> pack) {
  typedef Scalar Converted __attribute__((vector_size(kLanes<Stored> * sizeof(Scalar))));
  const Converted converted = __builtin_convertvector(pack, Converted);
  std::memcpy(to, &converted, sizeof converted);
}

// Copies a run, rounding it if the types differ.
template <class Scalar, class Stored>
inline void copy(const Stored* from, Index count, Scalar* to) {
  constexpr int kWidth = kLanes<Stored>;

  Index done = 0;
  for (; done + kWidth <= count; done += kWidth) {
    store_rounded<Stored>(to + done, simd::load(from + done));
  }
  for (; done < count; ++done) to[done] = static_cast<Scalar>(from[done]);
}

template <int First, class Lanes, int... Lane>
inline Lanes interleave(Lanes a, Lanes b, std::integer_sequence<int, Lane...>) {
  return Lanes{(Lane % 2 == 0 ? a : b)[First + Lane / 2]...};
}

// Transposes a square of registers. Each perfect shuffle rotates the bits of an entry's position.
template <class Lanes, int Width>
[[gnu::always_inline]] inline void transpose(Lanes (&rows)[Width]) {
  constexpr auto kEachLane = std::make_integer_sequence<int, Width>{};
#pragma GCC unroll 4
  for (int bit = 1; bit < Width; bit *= 2) {
    Lanes shuffled[Width];
#pragma GCC unroll 8
    for (int i = 0; i < Width / 2; ++i) {
      shuffled[2 * i] = interleave<0>(rows[i], rows[i + Width / 2], kEachLane);
      shuffled[2 * i + 1] = interleave<Width / 2>(rows[i], rows[i + Width / 2], kEachLane);
    }
#pragma GCC unroll 16
    for (int i = 0; i < Width; ++i) rows[i] = shuffled[i];
  }
}

// Asks for memory that may lie past the end of an array, where a pointer may not.
inline void prefetch(const void* base, Index bytes) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) + bytes),
                     0, 2);
}

// Calls use(std::integral_constant<int, count>), for a count from 1 to Most.
template <int Most, class Use>
inline void with_constant(Index count, const Use& use) {
  if constexpr (Most > 1) {
    if (count < Most) return with_constant<Most - 1>(count, use);
  }
  use(std::integral_constant<int, Most>{});
}

}  // namespace malocate::packs
