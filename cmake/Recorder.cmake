# libstepwatch.so is loaded into other people's processes. It takes only headers from base and
# format, needs no library of ours or of a third party, and exports only its C functions.
file(GLOB_RECURSE recorder_sources CONFIGURE_DEPENDS src/runtime/recorder/*.cpp)
add_library(stepwatch_recorder SHARED ${recorder_sources})
add_library(stepwatch::stepwatch ALIAS stepwatch_recorder)
set(exports "${PROJECT_SOURCE_DIR}/src/runtime/recorder/api/exports.map")
# The interface only ever grows, so the library's name has no version.
set_target_properties(stepwatch_recorder PROPERTIES
  OUTPUT_NAME stepwatch LINK_DEPENDS "${exports}"
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(stepwatch_recorder PUBLIC include)
stepwatch_include_layers(stepwatch_recorder PRIVATE base format runtime/recorder)
target_link_libraries(stepwatch_recorder PRIVATE stepwatch_options Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(stepwatch_recorder PRIVATE STEPWATCH_NO_INLINE)
target_compile_options(stepwatch_recorder PRIVATE -fno-semantic-interposition -fno-plt)
# Never one unit, since what is inlined into its hot paths is chosen file by file.
if(STEPWATCH_UNITY)
  target_precompile_headers(stepwatch_recorder PRIVATE
    <algorithm> <atomic> <chrono> <filesystem> <functional> <map> <memory> <mutex> <optional> <span>
    <string> <unordered_map> <vector>)
endif()
# nodelete: threads, exit handlers and other tools keep pointers into it.
target_link_options(stepwatch_recorder PRIVATE
  "LINKER:--version-script=${exports}" LINKER:-Bsymbolic-functions LINKER:-z,nodelete)

# A host may have loaded an older C++ runtime than ours was built with, as conda's Python does.
include(CheckLinkerFlag)
check_linker_flag(CXX -static-libstdc++ STEPWATCH_HAS_STATIC_RUNTIME)
if(STEPWATCH_HAS_STATIC_RUNTIME AND NOT STEPWATCH_SANITIZE)
  set(own_runtime -static-libstdc++ LINKER:--gc-sections LINKER:--exclude-libs,ALL)
  target_link_options(stepwatch_recorder PRIVATE ${own_runtime})
endif()

# What is installed.
add_custom_target(product DEPENDS stepwatch_recorder)

if(STEPWATCH_PYTHON OR SKBUILD)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  if(SKBUILD_SOABI)
    # In a cross-build, the interpreter that CMake asked is not the one that will import us.
    set(Python_SOABI "${SKBUILD_SOABI}")
  endif()
  # It sees the recorder's public interface, and neither the recorder's headers nor Python's.
  file(GLOB torch_sources CONFIGURE_DEPENDS src/runtime/torch/*.cpp)
  add_library(stepwatch_torch STATIC ${torch_sources})
  stepwatch_include_layers(stepwatch_torch PUBLIC runtime/torch)
  target_link_libraries(stepwatch_torch
    PUBLIC stepwatch_recorder PRIVATE stepwatch_options ${CMAKE_DL_LIBS})
  target_compile_options(stepwatch_torch PRIVATE -fno-plt)
  set_target_properties(stepwatch_torch PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

  file(GLOB python_sources CONFIGURE_DEPENDS src/python/recorder/*.cpp)
  Python_add_library(_recorder MODULE WITH_SOABI ${python_sources})
  stepwatch_include_layers(_recorder PRIVATE python/recorder)
  target_link_libraries(_recorder PRIVATE stepwatch_options stepwatch_recorder stepwatch_torch)
  target_compile_definitions(_recorder PRIVATE STEPWATCH_VERSION="${PROJECT_VERSION}")
  target_compile_options(_recorder PRIVATE -fno-plt)
  target_link_options(_recorder PRIVATE ${own_runtime})
  set_target_properties(_recorder PROPERTIES CXX_VISIBILITY_PRESET hidden INSTALL_RPATH "$ORIGIN")
  add_dependencies(product _recorder)
  if(NOT SKBUILD)
    # With python/ in the build folder on its path, Python imports this build.
    set(package "${PROJECT_BINARY_DIR}/python/stepwatch")
    set_target_properties(_recorder PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
    file(MAKE_DIRECTORY "${package}")
    file(GLOB parts CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/python/stepwatch"
      python/stepwatch/*)
    foreach(part IN LISTS parts)
      file(CREATE_LINK "${PROJECT_SOURCE_DIR}/python/stepwatch/${part}" "${package}/${part}" SYMBOLIC)
    endforeach()
  endif()
endif()
