# The transport takes only headers from base, fmt and xxHash, and loads UCX at run time. So what is
# built on it needs no other library.
find_path(UCX_INCLUDE_DIR ucp/api/ucp.h)
if(STEPWATCH_UCX AND UCX_INCLUDE_DIR)
  set(fabric ucx)
  set(other_fabric without_ucx)
else()
  set(fabric without_ucx)
  set(other_fabric ucx)
  if(STEPWATCH_UCX)
    message(WARNING "UCX's headers (libucx-dev) were not found, so no transport will be available.")
  endif()
endif()

# Makes `target` of sources that must need no other library, unlike the precompiled header.
function(stepwatch_shareable target kind)
  add_library(${target} ${kind} ${ARGN})
  stepwatch_unity(${target})
  target_include_directories(${target} PUBLIC include)
  stepwatch_include_layers(${target} PRIVATE base)
  target_link_libraries(${target} PRIVATE stepwatch_options fmt::fmt-header-only)
endfunction()

file(GLOB_RECURSE transport_sources CONFIGURE_DEPENDS src/runtime/transport/*.cpp)
list(FILTER transport_sources EXCLUDE REGEX "/transport/fabric/${other_fabric}/")
stepwatch_shareable(stepwatch_transport STATIC ${transport_sources})
stepwatch_include_layers(stepwatch_transport PUBLIC runtime/transport)
target_include_directories(stepwatch_transport SYSTEM PRIVATE
  "${XXHASH_INCLUDE_DIR}" $<$<STREQUAL:${fabric},ucx>:${UCX_INCLUDE_DIR}>)
target_link_libraries(stepwatch_transport PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(src/runtime/transport/memory/checksum.cpp
  PROPERTIES COMPILE_OPTIONS -O3)

add_library(stepwatch_transport_library SHARED $<TARGET_OBJECTS:stepwatch_transport>)
add_library(stepwatch::transport ALIAS stepwatch_transport_library)
set_target_properties(stepwatch_transport_library PROPERTIES
  OUTPUT_NAME stepwatch-transport LINKER_LANGUAGE CXX)
target_include_directories(stepwatch_transport_library INTERFACE include)
target_link_libraries(stepwatch_transport_library PRIVATE
  stepwatch_options Threads::Threads ${CMAKE_DL_LIBS})
# UCX keeps a pointer to its log handler.
target_link_options(stepwatch_transport_library PRIVATE LINKER:-z,nodelete)
install(TARGETS stepwatch_transport_library DESTINATION "${root}${lib}" COMPONENT stepwatch)
add_dependencies(product stepwatch_transport_library)
