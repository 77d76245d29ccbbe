# Functions that define a target from the source files of a directory, with a precompiled header.

# A precompiled header is only valid for the code model that it was compiled with.
set(CMAKE_CXX_COMPILE_OPTIONS_PIE -fPIC)

# Defines the target `name`, which only compiles cmake/precompiled.h and the headers in ARGN.
function(daggerfleet_add_precompiled_header name)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE daggerfleet_records)
  target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h ${ARGN})
endfunction()

# Adds to `target` the sources in ARGN, or by default every .cc file of the current directory.
function(daggerfleet_add_sources target)
  set(sources ${ARGN})
  if(NOT sources)
    file(GLOB sources CONFIGURE_DEPENDS *.cc)
  endif()
  target_sources(${target} PRIVATE ${sources})
  target_precompile_headers(${target} REUSE_FROM ${DAGGERFLEET_PRECOMPILED_HEADER})
endfunction()

function(daggerfleet_add_library name)
  add_library(${name} STATIC)
  daggerfleet_add_sources(${name} ${ARGN})
endfunction()

function(daggerfleet_add_executable name)
  add_executable(${name})
  daggerfleet_add_sources(${name} ${ARGN})
endfunction()
