set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

add_library(daggerfleet_proto STATIC daggerfleet/v1/config.proto daggerfleet/v1/console.proto
            daggerfleet/v1/data.proto daggerfleet/v1/service.proto)
target_link_libraries(daggerfleet_proto PUBLIC protobuf::libprotobuf)
target_include_directories(daggerfleet_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
protobuf_generate(TARGET daggerfleet_proto PROTOC_OUT_DIR ${generated})

add_library(daggerfleet_stubs STATIC daggerfleet/v1/console.proto daggerfleet/v1/service.proto)
target_link_libraries(daggerfleet_stubs PUBLIC daggerfleet_proto gRPC::grpc++)
protobuf_generate(TARGET daggerfleet_stubs PROTOC_OUT_DIR ${generated} LANGUAGE grpc
                  GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
                  PLUGIN protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)

add_library(daggerfleet_records STATIC daggerfleet/store/dataset.proto
            daggerfleet/store/records.proto)
target_link_libraries(daggerfleet_records PUBLIC daggerfleet_proto)
protobuf_generate(TARGET daggerfleet_records PROTOC_OUT_DIR ${generated})
