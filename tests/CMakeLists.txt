# Optimising the tests would take longer than running them.
add_compile_options($<$<CONFIG:Release>:-O0>)

add_subdirectory(sim)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(unit_tests ${sources})
stepwatch_unity(unit_tests)
target_include_directories(unit_tests PRIVATE .)
target_compile_definitions(unit_tests PRIVATE STEPWATCH_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
target_link_libraries(unit_tests PRIVATE
  stepwatch_options stepwatch_format stepwatch_import stepwatch_analysis stepwatch_output
  stepwatch_export stepwatch_engine stepwatch_sqlite stepwatch_guard stepwatch_sim
  GTest::gmock GTest::gtest_main)

# Built here so that it is linted.
add_executable(transfer_example ../examples/cpp/transfer.cpp)
target_link_libraries(transfer_example PRIVATE stepwatch_options stepwatch::transport)
