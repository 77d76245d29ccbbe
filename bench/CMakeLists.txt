daggerfleet_add_executable(bench-native native/native.cc)
target_link_libraries(bench-native PRIVATE daggerfleet::sdk RocksDB::rocksdb-shared)
