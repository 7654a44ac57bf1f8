find_package(benchmark REQUIRED)
# The copy of Eigen in cpp/third_party has no eigensolver to compare with.
find_package(Eigen3 REQUIRED NO_MODULE)

file(GLOB microbenchmark_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER microbenchmark_sources EXCLUDE REGEX "/eigen_solver.cpp$")
foreach(isa IN LISTS instruction_sets)
  # Another namespace keeps the linker from mixing the two copies.
  add_library(eigen_solver_${isa} OBJECT eigen_solver.cpp)
  target_compile_definitions(eigen_solver_${isa} PRIVATE Eigen=InstalledEigen)
  target_compile_options(eigen_solver_${isa} PRIVATE
    $<TARGET_PROPERTY:numerics_${isa},INTERFACE_COMPILE_OPTIONS>)
  target_link_libraries(eigen_solver_${isa} PRIVATE Eigen3::Eigen)

  add_executable(microbench_${isa} ${microbenchmark_sources})
  target_link_libraries(microbench_${isa} PRIVATE
    numerics_${isa} eigen_solver_${isa} benchmark::benchmark_main)
endforeach()
