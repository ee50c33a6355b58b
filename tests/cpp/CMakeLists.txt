file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE
  stepwatch_options stepwatch_import stepwatch_analyze stepwatch_output GTest::gtest_main)
