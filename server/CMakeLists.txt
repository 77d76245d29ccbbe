# In dependency order: a directory may depend only on those before it. .ci/check_layers.py enforces this.
foreach(directory store auth teleop registry dataset onnx learner config coordinator http rpc)
  add_subdirectory(${directory})
endforeach()

daggerfleet_add_library(daggerfleet_server server.cc)
target_link_libraries(daggerfleet_server PUBLIC daggerfleet_http daggerfleet_rpc
                      PRIVATE daggerfleet_stubs gRPC::grpc++_reflection)

daggerfleet_add_executable(daggerfleet-server main.cc)
target_link_libraries(daggerfleet-server PRIVATE daggerfleet_server CLI11::CLI11)
install(TARGETS daggerfleet-server COMPONENT server)
