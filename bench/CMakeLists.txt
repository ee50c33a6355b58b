add_executable(floor floor.cpp)
target_link_libraries(floor PRIVATE stepwatch_options stepwatch_sqlite3 ZLIB::ZLIB)

add_executable(recorder recorder.cpp)
stepwatch_include_layers(recorder PRIVATE base format runtime/recorder)
target_link_libraries(recorder PRIVATE stepwatch_options stepwatch_recorder Threads::Threads)

find_package(LTTngUST QUIET)
if(LTTNGUST_FOUND)
  add_executable(lttng lttng.c)
  target_include_directories(lttng PRIVATE .)
  target_link_libraries(lttng PRIVATE LTTng::UST)
endif()
