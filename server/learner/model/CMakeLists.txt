file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
daggerfleet_add_library(daggerfleet_model ${sources})
target_include_directories(daggerfleet_model SYSTEM PRIVATE ${TORCH_INCLUDE})
target_link_libraries(daggerfleet_model PUBLIC daggerfleet_dataset daggerfleet_onnx
                      PRIVATE ${TORCH_CPU} ${TORCH_C10})
if(TORCH_CUDA)
  # The library registers its kernels when it is loaded, and none of its symbols is referenced.
  target_link_libraries(daggerfleet_model PRIVATE
                        -Wl,--push-state,--no-as-needed ${TORCH_CUDA} -Wl,--pop-state)
endif()
