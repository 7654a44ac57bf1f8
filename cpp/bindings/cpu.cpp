// Says which variants this CPU can run. It is compiled for the baseline, so it is safe to import
// before anything is known.
#include <Python.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace {

#if defined(__x86_64__)
bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The level of the x86-64 psABI, or 1 if below 3. __builtin_cpu_supports would need a runtime
// library that clang-cl does not link.
int x86_64_level() {
  unsigned eax, ebx, ecx, edx;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) ||
      !has_all(ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) ||
      !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) {
    return 1;
  }
  // The operating system must also save the wider registers.
  constexpr unsigned kYmmState = 0x06, kZmmState = 0xe0;
  unsigned saved;
  asm volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
  if (!has_all(ebx, bit_AVX2 | bit_BMI | bit_BMI2) || !has_all(saved, kYmmState)) return 1;
  const unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL;
  return has_all(ebx, avx512) && has_all(saved, kZmmState) ? 4 : 3;
}
#endif

PyObject* instruction_sets(PyObject*, PyObject*) {
#if defined(__x86_64__)
  const int level = x86_64_level();
  if (level == 4) return Py_BuildValue("(sss)", "avx512", "avx2", "baseline");
  if (level == 3) return Py_BuildValue("(ss)", "avx2", "baseline");
  return Py_BuildValue("(s)", "baseline");
#else
  return Py_BuildValue("(s)", "portable");
#endif
}

PyMethodDef methods[] = {{"instruction_sets", instruction_sets, METH_NOARGS, nullptr}, {}};
PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_cpu", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__cpu() { return PyModuleDef_Init(&definition); }
