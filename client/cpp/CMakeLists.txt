# Separate from the client, so that the TSan tests can link it without gRPC.
set(outbox_sources journal.cc outbox.cc)
daggerfleet_add_library(daggerfleet_outbox ${outbox_sources})
target_link_libraries(daggerfleet_outbox PUBLIC daggerfleet_core PRIVATE SQLite3::SQLite3)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(REMOVE_ITEM sources ${outbox_sources})
daggerfleet_add_library(daggerfleet_client ${sources})
target_link_libraries(daggerfleet_client PUBLIC daggerfleet_outbox PRIVATE daggerfleet_stubs)

add_subdirectory(csv)
