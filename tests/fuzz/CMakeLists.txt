add_compile_options($<$<CONFIG:Release>:-O0>)

# With -fsanitize=fuzzer-no-link these are fuzzers. Otherwise they replay the inputs that are kept.
function(stepwatch_fuzz_target name)
  add_executable(fuzz_${name} ${name}.cpp entry.cpp)
  target_link_libraries(fuzz_${name} PRIVATE stepwatch_options ${ARGN})
  if(STEPWATCH_SANITIZE MATCHES "fuzzer")
    target_compile_definitions(fuzz_${name} PRIVATE STEPWATCH_LIBFUZZER)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endif()
  add_dependencies(fuzz_targets fuzz_${name})
endfunction()

add_custom_target(fuzz_targets)
stepwatch_fuzz_target(selection stepwatch_base)
stepwatch_fuzz_target(error_text stepwatch_guard)
stepwatch_fuzz_target(descriptor stepwatch_guard)

add_library(fuzz_commands STATIC commands.cpp databases.cpp)
target_link_libraries(fuzz_commands PUBLIC stepwatch_options stepwatch_commands
  PRIVATE stepwatch_sqlite)
stepwatch_fuzz_target(trace fuzz_commands stepwatch_import)
stepwatch_fuzz_target(recording fuzz_commands stepwatch_format stepwatch_analysis)
stepwatch_fuzz_target(ascend_db fuzz_commands stepwatch_compat)
stepwatch_fuzz_target(ascend_sums fuzz_commands)
stepwatch_fuzz_target(nsight fuzz_commands)
stepwatch_fuzz_target(flight_recorder fuzz_commands)
stepwatch_fuzz_target(archive fuzz_commands)
stepwatch_fuzz_target(digest stepwatch_commands)
