cmake_minimum_required(VERSION 3.21)
set(CMAKE_HIP_ARCHITECTURES "gfx90a;gfx1030" CACHE STRING "The GPUs to compile for")
project(hip_saxpy LANGUAGES HIP)

add_library(saxpy MODULE saxpy.hip)
install(TARGETS saxpy DESTINATION hip_saxpy)
