file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "_(main|test)\\.cpp$")
add_library(stepwatch_sim STATIC ${sources})
stepwatch_unity(stepwatch_sim)
target_include_directories(stepwatch_sim PUBLIC ..)
# Unlike a test, it runs for longer than it compiles.
target_compile_options(stepwatch_sim PRIVATE -O2)
target_link_libraries(stepwatch_sim PUBLIC stepwatch_analysis
  PRIVATE stepwatch_options stepwatch_import stepwatch_export)

add_executable(simulate simulate_main.cpp)
target_link_libraries(simulate PRIVATE stepwatch_options stepwatch_sim)

add_executable(evaluate evaluate_main.cpp)
target_link_libraries(evaluate PRIVATE stepwatch_options stepwatch_sim stepwatch_json)

add_executable(watch_healthy watch_main.cpp)
target_link_libraries(watch_healthy PRIVATE stepwatch_options stepwatch_sim stepwatch_json)
