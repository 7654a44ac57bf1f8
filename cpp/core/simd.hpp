// One vector register of the instruction set being compiled, for the inner loops that Eigen's
// expressions cannot keep in registers.
#pragma once

#include <cstring>

namespace malocate::simd {

#if defined(__AVX512F__)
inline constexpr int kBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kBytes = 32;
#else
inline constexpr int kBytes = 16;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

template <class Scalar>
inline constexpr int kLanes = kBytes / sizeof(Scalar);

template <class Scalar>
struct Register {
  typedef Scalar type __attribute__((vector_size(kBytes)));
};

template <class Scalar>
using Pack = typename Register<Scalar>::type;

template <class Scalar>
inline Pack<Scalar> load(const Scalar* from) {
  Pack<Scalar> pack;
  std::memcpy(&pack, from, kBytes);
  return pack;
}

template <class Scalar>
inline void store(Scalar* to, Pack<Scalar> pack) {
  std::memcpy(to, &pack, kBytes);
}

}  // namespace malocate::simd
