find_program(NPM npm REQUIRED)

set(source_dir ${CMAKE_CURRENT_SOURCE_DIR})
set(binary_dir ${CMAKE_CURRENT_BINARY_DIR})
set(node_modules ${source_dir}/node_modules/.package-lock.json)
add_custom_command(OUTPUT ${node_modules} DEPENDS package-lock.json WORKING_DIRECTORY ${source_dir}
                   COMMAND ${NPM} ci --silent --no-audit --no-fund)

file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/daggerfleet/v1/*.proto)
set(api_types ${source_dir}/generated/daggerfleet/v1/console.ts)
add_custom_command(OUTPUT ${api_types} DEPENDS ${node_modules} ${protos} generate-types.sh
                   WORKING_DIRECTORY ${source_dir}
                   COMMAND ${CMAKE_COMMAND} -E env PROTOC=$<TARGET_FILE:protobuf::protoc>
                           ${NPM} run --silent generate)

file(GLOB_RECURSE scripts CONFIGURE_DEPENDS src/*.ts)
set(bundles ${binary_dir}/dashboard.js ${binary_dir}/report.js)
add_custom_command(OUTPUT ${bundles} DEPENDS ${api_types} ${scripts} WORKING_DIRECTORY ${source_dir}
                   COMMAND ${NPM} run --silent bundle -- --outdir=${binary_dir})

add_library(daggerfleet_web STATIC assets.cc)
target_include_directories(daggerfleet_web PUBLIC ${PROJECT_BINARY_DIR}/include)
target_compile_options(daggerfleet_web PRIVATE --embed-dir=${source_dir} --embed-dir=${binary_dir}
                       -Wno-c23-extensions)
# ccache does not track the files that #embed reads, so it would return stale objects.
set_target_properties(daggerfleet_web PROPERTIES CXX_COMPILER_LAUNCHER "")
set_source_files_properties(assets.cc PROPERTIES OBJECT_DEPENDS "${bundles}")
