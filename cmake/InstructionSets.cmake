# Turns MALOCATE_INSTRUCTION_SETS into the list `instruction_sets`, with flags_<name> for each.
include(CheckCXXSourceCompiles)

set(MALOCATE_INSTRUCTION_SETS all CACHE STRING
  "The variants to build: all, native (the fastest that this machine runs), or a list of names")

set(flags_avx2 -march=x86-64-v3)
set(flags_avx512 -march=x86-64-v4 -mprefer-vector-width=512)

check_cxx_source_compiles("static_assert(__x86_64__); int main() {}" MALOCATE_TARGETS_X86_64)
if(MALOCATE_TARGETS_X86_64)
  set(known_instruction_sets baseline avx2 avx512)
else()
  set(known_instruction_sets portable)
endif()

if(MALOCATE_INSTRUCTION_SETS STREQUAL all OR
   (MALOCATE_INSTRUCTION_SETS STREQUAL native AND NOT MALOCATE_TARGETS_X86_64))
  set(instruction_sets ${known_instruction_sets})
elseif(MALOCATE_INSTRUCTION_SETS STREQUAL native)
  set(CMAKE_REQUIRED_FLAGS -march=native)
  check_cxx_source_compiles("static_assert(__AVX2__); int main() {}" MALOCATE_RUNS_AVX2)
  check_cxx_source_compiles("static_assert(__AVX512VL__); int main() {}" MALOCATE_RUNS_AVX512)
  unset(CMAKE_REQUIRED_FLAGS)
  if(MALOCATE_RUNS_AVX512)
    set(instruction_sets avx512)
  elseif(MALOCATE_RUNS_AVX2)
    set(instruction_sets avx2)
  else()
    set(instruction_sets baseline)
  endif()
else()
  set(instruction_sets ${MALOCATE_INSTRUCTION_SETS})
endif()

foreach(isa IN LISTS instruction_sets)
  if(NOT isa IN_LIST known_instruction_sets)
    message(FATAL_ERROR
      "MALOCATE_INSTRUCTION_SETS names ${isa}, but this target has ${known_instruction_sets}")
  endif()
endforeach()
