#pragma once

#include <cstdint>
#include <memory>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "core/types.hpp"

namespace malocate {

template <class T>
using Buffer = std::unique_ptr<T[]>;

// An uninitialised array. Large ones ask for huge pages: faulting in 4 KB pages costs several
// times more than filling them, and random access to them misses the TLB.
template <class T>
Buffer<T> make_buffer(Index size) {
  Buffer<T> buffer(new T[size]);
#ifdef MADV_HUGEPAGE
  constexpr std::uintptr_t kHugePage = 2 << 20;
  if (size * sizeof(T) >= 2 * kHugePage) {
    const auto begin = round_up(reinterpret_cast<std::uintptr_t>(buffer.get()), kHugePage);
    const auto end = reinterpret_cast<std::uintptr_t>(buffer.get() + size);
    madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
  }
#endif
  return buffer;
}

}  // namespace malocate
