cmake_minimum_required(VERSION 4.4)
project(dock LANGUAGES CXX)

if(NOT TARGET daggerfleet::sdk)
  find_package(daggerfleet CONFIG REQUIRED)
endif()
add_executable(dock dock.cc)
target_link_libraries(dock PRIVATE daggerfleet::sdk)
