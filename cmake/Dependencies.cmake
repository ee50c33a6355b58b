# Libraries come from the system. The small ones are fetched at a pinned tag where they are
# missing, so that `pip install` works without root.
include(FetchContent)
find_package(SQLite3 3.31 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(LibArchive 3.4 REQUIRED)
find_package(PkgConfig QUIET)

set(BUILD_SHARED_LIBS OFF)
set(CMAKE_POLICY_VERSION_MINIMUM 3.5)

macro(stepwatch_find_or_fetch name minimum repository tag)
  FetchContent_Declare(${name}
    GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON
    FIND_PACKAGE_ARGS ${minimum} ${ARGN})
  FetchContent_MakeAvailable(${name})
endmacro()

# The same through pkg-config. Makes the target stepwatch_<name>.
function(stepwatch_pkg_or_fetch name module repository tag fetched_target)
  add_library(stepwatch_${name} INTERFACE)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(system_${name} QUIET IMPORTED_TARGET GLOBAL ${module})
  endif()
  if(system_${name}_FOUND)
    target_link_libraries(stepwatch_${name} INTERFACE PkgConfig::system_${name})
  else()
    FetchContent_Declare(${name}
      GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON)
    FetchContent_MakeAvailable(${name})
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
stepwatch_pkg_or_fetch(pcre2 libpcre2-8>=10.34 PCRE2Project/pcre2 pcre2-10.44 pcre2-8-static)
stepwatch_pkg_or_fetch(utf8proc libutf8proc JuliaStrings/utf8proc v2.9.0 utf8proc)
stepwatch_pkg_or_fetch(isal libisal>=2.30 intel/isa-l v2.31.1 isal)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
  FetchContent_Declare(xxhash
    GIT_REPOSITORY https://github.com/Cyan4973/xxHash.git GIT_TAG v0.8.3 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(xxhash)
  set(XXHASH_INCLUDE_DIR "${xxhash_SOURCE_DIR}")
endif()
add_library(stepwatch_boost_math INTERFACE)
find_path(BOOST_MATH_INCLUDE_DIR boost/math/distributions/students_t.hpp)
if(NOT BOOST_MATH_INCLUDE_DIR)
  # Only its headers, which can do without the rest of Boost.
  FetchContent_Declare(boost_math GIT_REPOSITORY https://github.com/boostorg/math.git
    GIT_TAG boost-1.86.0 GIT_SHALLOW ON SOURCE_SUBDIR include)
  FetchContent_MakeAvailable(boost_math)
  set(BOOST_MATH_INCLUDE_DIR "${boost_math_SOURCE_DIR}/include")
  target_compile_definitions(stepwatch_boost_math INTERFACE BOOST_MATH_STANDALONE)
endif()
target_include_directories(stepwatch_boost_math SYSTEM INTERFACE "${BOOST_MATH_INCLUDE_DIR}")
if(STEPWATCH_TESTS)
  stepwatch_find_or_fetch(googletest 1.11 google/googletest v1.15.2 NAMES GTest)
endif()

add_library(stepwatch_json INTERFACE)
target_link_libraries(stepwatch_json INTERFACE nlohmann_json::nlohmann_json)
# CMake renamed this target.
add_library(stepwatch_sqlite3 INTERFACE)
target_link_libraries(stepwatch_sqlite3 INTERFACE
  $<IF:$<TARGET_EXISTS:SQLite3::SQLite3>,SQLite3::SQLite3,SQLite::SQLite3>)
