file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${sources})
target_compile_definitions(unit_tests PRIVATE STEPWATCH_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
target_link_libraries(unit_tests PRIVATE
  stepwatch_options stepwatch_format stepwatch_import stepwatch_analyze stepwatch_output GTest::gtest_main)
