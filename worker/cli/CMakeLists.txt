file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
daggerfleet_add_executable(daggerfleet ${sources})
target_link_libraries(daggerfleet PRIVATE daggerfleet_csv daggerfleet_tasks daggerfleet_web
                      CLI11::CLI11 GIF::GIF)
install(TARGETS daggerfleet COMPONENT worker)
