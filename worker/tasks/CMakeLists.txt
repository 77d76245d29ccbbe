file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
daggerfleet_add_library(daggerfleet_tasks ${sources})
target_link_libraries(daggerfleet_tasks PUBLIC daggerfleet_sdk PRIVATE ZLIB::ZLIB)
