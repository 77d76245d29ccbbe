daggerfleet_add_library(daggerfleet_rpc)
target_link_libraries(daggerfleet_rpc PUBLIC daggerfleet_auth daggerfleet_coordinator daggerfleet_stubs
                                             daggerfleet_teleop)
