daggerfleet_add_library(daggerfleet_dataset)
target_link_libraries(daggerfleet_dataset PUBLIC daggerfleet_store PRIVATE hwy::hwy)
# At -O2, GCC does not vectorize a loop of unknown length.
set_source_files_properties(augmentation.cc image_resizing.cc row_encoder.cc
                            PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
