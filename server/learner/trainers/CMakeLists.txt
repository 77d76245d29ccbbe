file(GLOB sources CONFIGURE_DEPENDS *.cc)
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cc)
daggerfleet_add_library(daggerfleet_trainers ${sources} ${kernel_sources})
target_link_libraries(daggerfleet_trainers PUBLIC daggerfleet_model hwy::hwy)
# At -O2, GCC does not vectorize a loop of unknown length.
set_source_files_properties(ridge.cc scatter_statistics.cc PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
# Full instrumentation keeps the kernels' vectors out of registers, and tests that train would take
# hours. Heap accesses are still checked.
if(CMAKE_CXX_FLAGS MATCHES sanitize=address,undefined)
  set_source_files_properties(${kernel_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS
                              "-O2;-fno-sanitize=undefined;--param=asan-stack=0;-fno-sanitize-address-use-after-scope")
endif()
