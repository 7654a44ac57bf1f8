find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
  OUTPUT_VARIABLE pybind11_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 CONFIG REQUIRED HINTS ${pybind11_folder})

file(GLOB binding_sources CONFIGURE_DEPENDS bind_*.cpp)
foreach(isa IN LISTS instruction_sets)
  pybind11_add_module(_${isa} NO_EXTRAS module.cpp ${binding_sources})
  target_compile_definitions(_${isa} PRIVATE MALOCATE_MODULE=_${isa})
  target_link_libraries(_${isa} PRIVATE numerics_${isa})
  # Parsing pybind11 and Eigen is most of the cost of a binding file, so it is paid once.
  set_target_properties(_${isa} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  install(TARGETS _${isa} DESTINATION malocate/_native)
endforeach()

Python_add_library(_cpu MODULE WITH_SOABI cpu.cpp)
install(TARGETS _cpu DESTINATION malocate/_native)
