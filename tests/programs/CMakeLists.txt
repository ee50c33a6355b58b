# Programs and stand-in libraries for the recorder's tests. As a project of its own, this builds
# against an installed stepwatch.
cmake_minimum_required(VERSION 3.24)
project(programs LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 20)

if(PROJECT_IS_TOP_LEVEL)
  find_package(stepwatch REQUIRED)
else()
  link_libraries(stepwatch_options)
endif()
find_package(Threads REQUIRED)

add_executable(writer writer.cpp)
target_link_libraries(writer PRIVATE stepwatch::stepwatch Threads::Threads ${CMAKE_DL_LIBS})

add_executable(paced_rank paced_rank.cpp)
target_link_libraries(paced_rank PRIVATE stepwatch::stepwatch)

add_executable(long_job long_job.cpp)
target_include_directories(long_job PRIVATE ../../src)

add_library(ascend_declarations OBJECT ascend_declarations.cpp)

add_executable(example ../../examples/cpp/train.cpp)
target_link_libraries(example PRIVATE stepwatch::stepwatch Threads::Threads)

function(add_stand_in target source file)
  add_library(${target} SHARED ${source})
  set_target_properties(${target} PROPERTIES
    PREFIX "" SUFFIX "" OUTPUT_NAME ${file} LIBRARY_OUTPUT_DIRECTORY ${target})
endfunction()
add_stand_in(cuda fake_cuda.cpp libcuda.so.1)
add_stand_in(acl fake_acl.cpp libascendcl.so)
add_stand_in(old_acl fake_acl.cpp libascendcl.so)
target_compile_definitions(old_acl PRIVATE OLD_RUNTIME)
add_stand_in(nvml fake_management.cpp libnvidia-ml.so.1)
add_stand_in(dcmi fake_management.cpp libdcmi.so)
add_stand_in(profapi fake_profapi.cpp libprofapi.so)
add_stand_in(tool fake_tool.cpp libtool.so)
add_stand_in(mspti fake_tool.cpp libmspti.so)
target_compile_definitions(mspti PRIVATE WITHOUT_DOMAINS)
add_stand_in(cann_mspti fake_tool.cpp libmspti.so)
target_compile_definitions(cann_mspti PRIVATE THROUGH_PROFAPI)

# NVIDIA's headers come from its Python packages. Builds of the writer alone do without.
if(NVIDIA_INCLUDE)
  find_package(OpenCL REQUIRED)
  add_executable(opencl opencl.cpp)
  target_link_libraries(opencl PRIVATE stepwatch::stepwatch OpenCL::OpenCL)

  add_executable(nvtx_client nvtx_client.c)
  target_link_libraries(nvtx_client PRIVATE stepwatch::stepwatch ${CMAKE_DL_LIBS})
  add_executable(nvtx_only nvtx_client.c)
  target_compile_definitions(nvtx_only PRIVATE NVTX_ONLY)
  target_link_libraries(nvtx_only PRIVATE ${CMAKE_DL_LIBS})
  add_library(nvidia_declarations OBJECT nvidia_declarations.cpp)
  target_include_directories(nvidia_declarations PRIVATE ../../src)
  foreach(target nvtx_client nvtx_only nvidia_declarations)
    target_include_directories(${target} SYSTEM PRIVATE "${NVIDIA_INCLUDE}")
  endforeach()
endif()
