# Libraries come from the system. The small ones are fetched at a pinned tag where they are
# missing, so that `pip install` works without root.
include(FetchContent)
find_package(SQLite3 3.31 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(LibArchive 3.4 REQUIRED)
find_package(PkgConfig QUIET)
# conda's libarchive brings GNU libiconv, whose header then hides that of the C library.
cmake_path(GET LibArchive_LIBRARY PARENT_PATH beside_libarchive)
if(EXISTS "${beside_libarchive}/libiconv.so")
  target_link_libraries(LibArchive::LibArchive INTERFACE "${beside_libarchive}/libiconv.so")
endif()

set(BUILD_SHARED_LIBS OFF)
set(CMAKE_POLICY_VERSION_MINIMUM 3.5)

# Sets <name>_SOURCE_DIR. There is no such SOURCE_SUBDIR, so nothing is added to the build.
macro(stepwatch_fetch name repository tag)
  FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git
    GIT_TAG ${tag} GIT_SHALLOW ON SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(${name})
endmacro()

# Only what we link is compiled, and none of it is installed.
function(stepwatch_fetch_and_add name repository tag)
  stepwatch_fetch(${name} ${repository} ${tag})
  string(TOLOWER ${name} name)
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.25)
    set(without_warnings SYSTEM)
  endif()
  add_subdirectory("${${name}_SOURCE_DIR}" "${${name}_BINARY_DIR}" EXCLUDE_FROM_ALL ${without_warnings})
endfunction()

macro(stepwatch_find_or_fetch name minimum repository tag)
  find_package(${name} ${minimum} CONFIG QUIET)
  if(NOT ${name}_FOUND)
    stepwatch_fetch_and_add(${name} ${repository} ${tag})
  endif()
endmacro()

# Makes the target stepwatch_<name>, which is empty unless pkg-config sets system_<name>_FOUND.
macro(stepwatch_pkg name module)
  add_library(stepwatch_${name} INTERFACE)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(system_${name} QUIET IMPORTED_TARGET GLOBAL ${module})
  endif()
  if(system_${name}_FOUND)
    target_link_libraries(stepwatch_${name} INTERFACE PkgConfig::system_${name})
  endif()
endmacro()

function(stepwatch_pkg_or_fetch name module repository tag fetched_target)
  stepwatch_pkg(${name} ${module})
  if(NOT system_${name}_FOUND)
    stepwatch_fetch_and_add(${name} ${repository} ${tag})
    target_link_libraries(stepwatch_${name} INTERFACE ${fetched_target})
  endif()
endfunction()

stepwatch_find_or_fetch(fmt 9 fmtlib/fmt 10.1.1)
stepwatch_find_or_fetch(CLI11 2.1 CLIUtils/CLI11 v2.4.1)
stepwatch_find_or_fetch(nlohmann_json 3.10 nlohmann/json v3.11.3)
# simdjson's package accepts only its own minor version, so pkg-config is asked instead.
stepwatch_pkg_or_fetch(simdjson simdjson>=3 simdjson/simdjson v3.12.3 simdjson::simdjson)
set(PCRE2_BUILD_TESTS OFF CACHE BOOL "")
set(PCRE2_BUILD_PCRE2GREP OFF CACHE BOOL "")
set(PCRE2_SUPPORT_JIT ON CACHE BOOL "")
stepwatch_pkg_or_fetch(pcre2 libpcre2-8>=10.34 PCRE2Project/pcre2 pcre2-10.44 pcre2-8-static)
stepwatch_pkg_or_fetch(utf8proc libutf8proc JuliaStrings/utf8proc v2.9.0 utf8proc)
stepwatch_pkg(isal libisal>=2.30)
if(NOT system_isal_FOUND)
  stepwatch_fetch(isal intel/isa-l v2.31.1)
  include(cmake/PortableIsal.cmake)
endif()
find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
  stepwatch_fetch(xxhash Cyan4973/xxHash v0.8.3)
  set(XXHASH_INCLUDE_DIR "${xxhash_SOURCE_DIR}")
endif()
add_library(stepwatch_boost_math INTERFACE)
find_path(BOOST_MATH_INCLUDE_DIR boost/math/distributions/students_t.hpp)
if(NOT BOOST_MATH_INCLUDE_DIR)
  # Only its headers, which can do without the rest of Boost.
  stepwatch_fetch(boost_math boostorg/math boost-1.86.0)
  set(BOOST_MATH_INCLUDE_DIR "${boost_math_SOURCE_DIR}/include")
  target_compile_definitions(stepwatch_boost_math INTERFACE BOOST_MATH_STANDALONE)
endif()
target_include_directories(stepwatch_boost_math SYSTEM INTERFACE "${BOOST_MATH_INCLUDE_DIR}")
if(STEPWATCH_TESTS)
  stepwatch_find_or_fetch(GTest 1.11 google/googletest v1.15.2)
endif()

add_library(stepwatch_json INTERFACE)
target_link_libraries(stepwatch_json INTERFACE nlohmann_json::nlohmann_json)
# CMake renamed this target.
add_library(stepwatch_sqlite3 INTERFACE)
target_link_libraries(stepwatch_sqlite3 INTERFACE
  $<IF:$<TARGET_EXISTS:SQLite3::SQLite3>,SQLite3::SQLite3,SQLite::SQLite3>)
