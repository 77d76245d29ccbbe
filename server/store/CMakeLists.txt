daggerfleet_add_library(daggerfleet_store)
target_link_libraries(daggerfleet_store PUBLIC daggerfleet_core daggerfleet_records
                      PRIVATE absl::crc32c RocksDB::rocksdb-shared zstd::libzstd_shared)
