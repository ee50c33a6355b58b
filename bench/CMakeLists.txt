add_executable(floor floor.cpp)
target_link_libraries(floor PRIVATE stepwatch_options stepwatch_sqlite3 ZLIB::ZLIB)
