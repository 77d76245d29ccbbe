file(GLOB sources CONFIGURE_DEPENDS rollout/*.cc)
daggerfleet_add_library(daggerfleet_sdk image.cc ${sources})
add_library(daggerfleet::sdk ALIAS daggerfleet_sdk)
set_target_properties(daggerfleet_sdk PROPERTIES EXPORT_NAME sdk)
target_link_libraries(daggerfleet_sdk PUBLIC daggerfleet_client)

add_subdirectory(tasks)
add_subdirectory(cli)

daggerfleet_add_executable(daggerfleet-worker main.cc)
target_link_libraries(daggerfleet-worker PRIVATE daggerfleet_tasks CLI11::CLI11)
install(TARGETS daggerfleet-worker COMPONENT worker)
