# find_package(blockfit) defines blockfit::blockfit, the C library.
if(NOT TARGET blockfit::blockfit)
  get_filename_component(_blockfit_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(blockfit::blockfit SHARED IMPORTED)
  set_target_properties(blockfit::blockfit PROPERTIES
    IMPORTED_LOCATION "${_blockfit_prefix}/lib/libblockfit.so.1"
    IMPORTED_SONAME libblockfit.so.1
    INTERFACE_INCLUDE_DIRECTORIES "${_blockfit_prefix}/include")
  unset(_blockfit_prefix)
endif()
