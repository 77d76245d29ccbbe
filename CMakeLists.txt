cmake_minimum_required(VERSION 4.4)
project(daggerfleet VERSION 0.1.0 LANGUAGES C CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "daggerfleet needs GCC 16; ./run build sets it up")
endif()

option(DAGGERFLEET_TESTS "Build the tests and the examples" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Otherwise CMake pads the path with an empty entry, and libraries load from the current directory.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
# Every linked library adds to the start-up time, even if it is unused.
add_link_options(LINKER:--as-needed)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/functions.cmake)
find_package(CLI11 CONFIG REQUIRED)
find_package(GIF REQUIRED)
find_package(httplib CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(RocksDB CONFIG REQUIRED)
# LibTorch's own package adds MKL directories that do not exist to the programs' library path.
find_path(TORCH_INCLUDE ATen/ATen.h REQUIRED)
find_library(TORCH_CPU torch_cpu REQUIRED)
find_library(TORCH_C10 c10 REQUIRED)
find_library(TORCH_CUDA torch_cuda)

# Headers are included as "daggerfleet/core/...", both here and once installed.
foreach(directory core client server worker)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/daggerfleet)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${directory}
       ${PROJECT_BINARY_DIR}/include/daggerfleet/${directory} SYMBOLIC)
endforeach()

add_subdirectory(proto)
daggerfleet_add_precompiled_header(daggerfleet_pch)
set(DAGGERFLEET_PRECOMPILED_HEADER daggerfleet_pch)
add_subdirectory(core)
add_subdirectory(server)
add_subdirectory(client/cpp)
add_subdirectory(worker)
add_custom_target(programs DEPENDS daggerfleet daggerfleet-server daggerfleet-worker)
include(cmake/install.cmake)

if(DAGGERFLEET_TESTS)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(examples/cpp)
  add_subdirectory(tests)
endif()
