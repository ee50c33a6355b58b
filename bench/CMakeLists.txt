add_executable(floor floor.cpp)
target_link_libraries(floor PRIVATE stepwatch_options stepwatch_sqlite3 ZLIB::ZLIB)

add_executable(recorder recorder.cpp)
stepwatch_include_layers(recorder PRIVATE base format record)
target_link_libraries(recorder PRIVATE stepwatch_options stepwatch_recorder Threads::Threads)
