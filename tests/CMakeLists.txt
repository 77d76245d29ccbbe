find_package(GTest CONFIG REQUIRED)

# Tests take longer to compile than to run.
add_compile_options(-O0)
include_directories(.)
daggerfleet_add_precompiled_header(daggerfleet_test_pch <gmock/gmock.h>)
target_link_libraries(daggerfleet_test_pch PRIVATE GTest::gmock)
set(DAGGERFLEET_PRECOMPILED_HEADER daggerfleet_test_pch)
# The precompiled header is only valid with GoogleTest's definitions.
link_libraries(GTest::gmock)

# Defines a GoogleTest program from every *_test.cc file under `directory`, linked with the
# libraries in ARGN. The program for server/store is named server-store-tests.
function(daggerfleet_add_tests directory)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${directory}/*_test.cc)
  if(NOT sources)
    return()
  endif()
  string(REPLACE / - name ${directory}-tests)
  daggerfleet_add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARGN} GTest::gtest_main)
  target_compile_definitions(${name} PRIVATE DAGGERFLEET_TESTS_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}")
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

daggerfleet_add_tests(core daggerfleet_core)
daggerfleet_add_tests(server/store daggerfleet_store RocksDB::rocksdb-shared)
daggerfleet_add_tests(server/auth daggerfleet_auth)
daggerfleet_add_tests(server/teleop daggerfleet_teleop daggerfleet_client)
daggerfleet_add_tests(server/registry daggerfleet_registry)
daggerfleet_add_tests(server/dataset daggerfleet_dataset)
daggerfleet_add_tests(server/onnx daggerfleet_onnx ONNX::onnx_proto)
daggerfleet_add_tests(server/learner daggerfleet_config daggerfleet_learner)
daggerfleet_add_tests(server/config daggerfleet_config)
daggerfleet_add_tests(server/coordinator daggerfleet_coordinator)
daggerfleet_add_tests(server/http daggerfleet_http)
daggerfleet_add_tests(server/rpc daggerfleet_server daggerfleet_sdk RocksDB::rocksdb-shared)
daggerfleet_add_tests(client/cpp daggerfleet_client daggerfleet_csv)
daggerfleet_add_tests(worker daggerfleet_tasks)

daggerfleet_add_tests(concurrency daggerfleet_auth daggerfleet_coordinator daggerfleet_outbox)
target_sources(concurrency-tests PRIVATE concurrency/visible_mutex.cc)
set_source_files_properties(concurrency/visible_mutex.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_OPTIONS -fvisibility=hidden)

daggerfleet_add_executable(conformance-worker conformance/worker.cc)
target_link_libraries(conformance-worker PRIVATE daggerfleet::sdk)

daggerfleet_add_executable(soak-streams harness/soak_streams.cc)
target_link_libraries(soak-streams PRIVATE daggerfleet::sdk)

daggerfleet_add_executable(cuda-check server/learner/cuda_check.cc)
target_link_libraries(cuda-check PRIVATE daggerfleet_config daggerfleet_learner)

daggerfleet_add_executable(fuzz fuzz/fuzz.cc)
target_link_libraries(fuzz PRIVATE daggerfleet_csv daggerfleet_tasks)
if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  target_compile_definitions(fuzz PRIVATE DAGGERFLEET_LIBFUZZER)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
