add_library(stepwatch_options INTERFACE)
target_compile_options(stepwatch_options INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
  -Wno-missing-field-initializers
  # Fused multiply-add would make statistics differ between processors.
  -ffp-contract=off
  $<$<BOOL:${STEPWATCH_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC reports these inside std::optional and std::string where nothing is wrong.
  target_compile_options(stepwatch_options INTERFACE
    -Wno-maybe-uninitialized -Wno-restrict -Wno-stringop-overflow -Wno-stringop-overread)
endif()
if(STEPWATCH_UNITY)
  # These would be about the joining of files. The development build and the linter keep them.
  target_compile_options(stepwatch_options INTERFACE
    -Wno-shadow $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endif()
if(STEPWATCH_SANITIZE)
  set(sanitizers -fsanitize=${STEPWATCH_SANITIZE} -fno-sanitize-recover=all)
  target_compile_options(stepwatch_options INTERFACE ${sanitizers} -g1 -fno-omit-frame-pointer)
  target_compile_definitions(stepwatch_options INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(stepwatch_options INTERFACE ${sanitizers})
endif()

# With STEPWATCH_UNITY, compiles all of `target` as one unit, so that templates are parsed and
# optimised once. It is never cut into batches, so two file-local names that collide always do. Nor
# does a unit span targets, so it sees no more layers than its files would.
function(stepwatch_unity target)
  if(STEPWATCH_UNITY)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
endfunction()

# Parsing these headers is much of the cost of a small file. The linter does without this, and so
# still notices a missing include.
function(stepwatch_precompile_headers)
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/precompiled.cpp" CONTENT "")
  add_library(stepwatch_precompiled OBJECT "${PROJECT_BINARY_DIR}/precompiled.cpp")
  target_link_libraries(stepwatch_precompiled PRIVATE stepwatch_options fmt::fmt Threads::Threads)
  target_precompile_headers(stepwatch_precompiled PRIVATE
    <algorithm> <deque> <filesystem> <functional> <map> <memory> <optional> <ranges> <set> <span>
    <string> <unordered_map> <variant> <vector> <fmt/format.h>)
endfunction()

# Lets `target` write #include "<folder>/..." for each folder listed. Each include root holds a link
# to that one folder and src/ is on no search path, so a wrong-way include does not compile.
function(stepwatch_include_layers target scope)
  foreach(folder IN LISTS ARGN)
    string(REPLACE "/" "_" name ${folder})
    set(root "${PROJECT_BINARY_DIR}/layers/${name}")
    cmake_path(GET folder PARENT_PATH above)
    file(MAKE_DIRECTORY "${root}/${above}")
    file(CREATE_LINK "${PROJECT_SOURCE_DIR}/src/${folder}" "${root}/${folder}" SYMBOLIC)
    target_include_directories(${target} ${scope} "${root}")
  endforeach()
endfunction()

# Makes src/<folder> the library stepwatch_<folder>. PUBLIC and PRIVATE list what it may include.
function(stepwatch_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 uses "" "" "PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "src/${folder}/*.cpp" "src/${folder}/*.h")
  set(target stepwatch_${folder})
  add_library(${target} STATIC ${sources})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  stepwatch_include_layers(${target} PUBLIC ${folder})
  target_link_libraries(${target} PRIVATE stepwatch_options)
  # -O3 takes a quarter longer to compile, and reads no faster.
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O2>)
  stepwatch_unity(${target})
  if(TARGET stepwatch_precompiled)
    target_precompile_headers(${target} REUSE_FROM stepwatch_precompiled)
  endif()
  foreach(scope PUBLIC PRIVATE)
    foreach(used IN LISTS uses_${scope})
      if(TARGET stepwatch_${used})
        set(used stepwatch_${used})
      endif()
      target_link_libraries(${target} ${scope} ${used})
    endforeach()
  endforeach()
endfunction()

# Turns each file in `folder` into a string literal for `target`: #include "<folder's name>/<file>.inc".
function(stepwatch_embed target folder)
  set(root "${PROJECT_BINARY_DIR}/embedded")
  cmake_path(GET folder FILENAME prefix)
  file(GLOB sources CONFIGURE_DEPENDS LIST_DIRECTORIES false "${PROJECT_SOURCE_DIR}/${folder}/*")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
  foreach(source IN LISTS sources)
    cmake_path(GET source FILENAME name)
    file(READ "${source}" text)
    file(CONFIGURE OUTPUT "${root}/${prefix}/${name}.inc"
      CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  endforeach()
  target_include_directories(${target} PRIVATE "${root}")
endfunction()
