cmake_minimum_required(VERSION 3.20...4.0)
project(malocate LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

option(MALOCATE_PYTHON "Build the Python modules" ON)
option(MALOCATE_MICROBENCHMARKS "Build the microbenchmarks, which need Google Benchmark" OFF)
option(MALOCATE_CORE_TESTS "Build the tests of the C++ core, which need GoogleTest" OFF)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "The core uses the vector extensions of GCC and Clang; on Windows use clang-cl")
endif()
include(cmake/InstructionSets.cmake)

find_package(Threads REQUIRED)
file(GLOB numerics_sources CONFIGURE_DEPENDS cpp/*/*.cpp)
list(FILTER numerics_sources EXCLUDE REGEX "/cpp/(bindings|tests)/[^/]*$")

# One library per instruction set, never linked together: the linker would mix their copies of
# Eigen's inline functions.
foreach(isa IN LISTS instruction_sets)
  add_library(numerics_${isa} STATIC ${numerics_sources})
  target_include_directories(numerics_${isa} PUBLIC cpp)
  target_include_directories(numerics_${isa} SYSTEM PUBLIC cpp/third_party/eigen)
  target_compile_definitions(numerics_${isa} PUBLIC EIGEN_DONT_PARALLELIZE)
  set(flags ${flags_${isa}} -ffp-contract=fast -fno-math-errno -Wall -Wextra)
  if(MSVC)
    list(TRANSFORM flags PREPEND /clang:)
  endif()
  target_compile_options(numerics_${isa} PUBLIC ${flags}
    # GCC reports its own AVX-512 intrinsics as uninitialised.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized -Wno-psabi>)
  target_link_libraries(numerics_${isa} PUBLIC Threads::Threads)
  # Parsing Eigen once saves a quarter of a clean build, but would defeat a cache such as ccache.
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(numerics_${isa} PRIVATE cpp/core/context.hpp)
  endif()
endforeach()

if(MALOCATE_PYTHON)
  add_subdirectory(cpp/bindings)
endif()
if(MALOCATE_MICROBENCHMARKS)
  add_subdirectory(bench/micro)
endif()
if(MALOCATE_CORE_TESTS)
  enable_testing()
  add_subdirectory(cpp/tests)
endif()
