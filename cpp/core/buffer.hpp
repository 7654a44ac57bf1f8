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

// Asks for huge pages under a large array that is not yet written: faulting in 4 KB pages costs
// several times more than filling them, and random access to them misses the TLB.
template <class T>
void prefer_huge_pages([[maybe_unused]] T* data, [[maybe_unused]] Index size) {
#ifdef MADV_HUGEPAGE
  constexpr std::uintptr_t kHugePage = 2 << 20;
  if (size * sizeof(T) >= 2 * kHugePage) {
    const auto begin = round_up(reinterpret_cast<std::uintptr_t>(data), kHugePage);
    const auto end = reinterpret_cast<std::uintptr_t>(data + size);
    madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
  }
#endif
}

// An uninitialised array.
template <class T>
Buffer<T> make_buffer(Index size) {
  Buffer<T> buffer(new T[size]);
  prefer_huge_pages(buffer.get(), size);
  return buffer;
}

}  // namespace malocate
