cmake_minimum_required(VERSION 3.16)
project(admit LANGUAGES C)

find_package(blockfit 0.1 REQUIRED)

add_executable(admit admit.c)
target_link_libraries(admit PRIVATE blockfit::blockfit)
