file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
daggerfleet_add_library(daggerfleet_core ${sources})
target_include_directories(daggerfleet_core PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(daggerfleet_core PUBLIC cxx_std_23)
# The prebuilt Abseil was compiled with NDEBUG, and its mutexes do not link without it.
target_compile_definitions(daggerfleet_core PUBLIC NDEBUG)
target_link_libraries(daggerfleet_core
  PUBLIC daggerfleet_proto absl::check absl::flat_hash_map absl::log absl::status absl::statusor
         absl::status_macros absl::str_format absl::strings absl::synchronization absl::time
         nlohmann_json::nlohmann_json
  PRIVATE absl::log_initialize libjpeg-turbo::turbojpeg onnxruntime::onnxruntime OpenSSL::Crypto
          utf8_range::utf8_validity yaml-cpp::yaml-cpp ZLIB::ZLIB zstd::libzstd_shared)
# These loop over every element of a camera frame, and are fully vectorized only at this level.
set_source_files_properties(data/delta_codec.cc data/space.cc PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(util/program.cc PROPERTIES COMPILE_DEFINITIONS
                            DAGGERFLEET_RELEASE="${PROJECT_VERSION}")
