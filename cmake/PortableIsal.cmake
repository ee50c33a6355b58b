# ISA-L's own build needs autotools and nasm, so a fetched copy is compiled here, from its plain C.
message(STATUS "ISA-L (libisal-dev) was not found, so gzip will be read without its assembly.")
# The compressor comes too, since one file names the portable version of every function.
set(isal_sources
  crc/crc_base.c crc/crc64_base.c crc/crc_base_aliases.c
  igzip/adler32_base.c igzip/encode_df.c igzip/flatten_ll.c igzip/huff_codes.c igzip/hufftables_c.c
  igzip/igzip.c igzip/igzip_base.c igzip/igzip_base_aliases.c igzip/igzip_icf_base.c
  igzip/igzip_icf_body.c igzip/igzip_inflate.c igzip/proc_heap_base.c)
list(TRANSFORM isal_sources PREPEND "${isal_SOURCE_DIR}/")
add_library(portable_isal STATIC ${isal_sources})
target_include_directories(portable_isal PRIVATE "${isal_SOURCE_DIR}/include")
# Installed, its headers are in a folder of this name.
file(MAKE_DIRECTORY "${isal_BINARY_DIR}")
file(CREATE_LINK "${isal_SOURCE_DIR}/include" "${isal_BINARY_DIR}/isa-l" SYMBOLIC)
target_include_directories(portable_isal SYSTEM INTERFACE "${isal_BINARY_DIR}")
target_link_libraries(stepwatch_isal INTERFACE portable_isal)
