find_package(GTest REQUIRED)

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
foreach(isa IN LISTS instruction_sets)
  add_executable(core_tests_${isa} ${test_sources})
  target_link_libraries(core_tests_${isa} PRIVATE numerics_${isa} GTest::gtest_main)
  # The files instantiate the same Eigen products, which are slow to compile with a sanitizer.
  set_target_properties(core_tests_${isa} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  add_test(NAME core_${isa} COMMAND core_tests_${isa})
endforeach()
