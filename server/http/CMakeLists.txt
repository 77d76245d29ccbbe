add_subdirectory(web)

daggerfleet_add_library(daggerfleet_http)
target_link_libraries(daggerfleet_http PUBLIC daggerfleet_auth daggerfleet_dataset
                      PRIVATE daggerfleet_web httplib::httplib prometheus-cpp::core)
# cpp-httplib is one large header that is slow to optimize. Its default backlog of 5 is less than
# the number of connections that one browser opens. By default each idle connection wakes its thread
# every 10 ms, only to check for a shutdown.
set_property(SOURCE http_server.cc PROPERTY COMPILE_OPTIONS -O1)
set_property(SOURCE http_server.cc PROPERTY COMPILE_DEFINITIONS CPPHTTPLIB_LISTEN_BACKLOG=4096
             CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND=250000)
