# Compiles for glibc 2.28, and sees none of this machine's libraries. tools/manylinux.py sets the
# environment that it reads.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR "$ENV{MANYLINUX_PROCESSOR}")
set(CMAKE_C_COMPILER "$ENV{MANYLINUX_TOOLS}gcc")
set(CMAKE_CXX_COMPILER "$ENV{MANYLINUX_TOOLS}g++")

set(CMAKE_FIND_ROOT_PATH "$ENV{MANYLINUX_ROOTS}")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()

# The C++ runtime of such a system is too old for C++20, so each file has a private copy of ours.
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT
    "-static-libstdc++ -Wl,--exclude-libs,libstdc++.a -Wl,--gc-sections")
endforeach()
# Here libpthread, libdl and librt are not yet part of libc, so one is easily forgotten.
string(APPEND CMAKE_SHARED_LINKER_FLAGS_INIT " -Wl,--no-undefined")
