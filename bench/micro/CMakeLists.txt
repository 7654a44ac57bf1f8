find_package(benchmark REQUIRED)

file(GLOB microbenchmark_sources CONFIGURE_DEPENDS *.cpp)
foreach(isa IN LISTS instruction_sets)
  add_executable(microbench_${isa} ${microbenchmark_sources})
  target_link_libraries(microbench_${isa} PRIVATE numerics_${isa} benchmark::benchmark_main)
endforeach()
