cmake_minimum_required(VERSION 3.16)
project(train LANGUAGES CXX)

find_package(stepwatch REQUIRED)
find_package(Threads REQUIRED)
add_executable(train train.cpp)
target_compile_features(train PRIVATE cxx_std_17)
target_link_libraries(train PRIVATE stepwatch::stepwatch Threads::Threads)

add_executable(transfer transfer.cpp)
target_link_libraries(transfer PRIVATE stepwatch::transport)
