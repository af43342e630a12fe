# The kernels behind a pipe instead of behind Python, so that they can run under sanitizers and under qemu.
cmake_minimum_required(VERSION 3.22)
project(kinelens_runner LANGUAGES CXX)

option(CUDA_ON_HOST "Compile the CUDA sources as C++, with a thread for each CUDA thread" OFF)

include(../../../kernels/kernels.cmake)

add_executable(runner runner.cpp)
if(CUDA_ON_HOST)
  target_sources(runner PRIVATE host_cuda.cpp ${KINELENS_CUDA_SOURCES})
  set_source_files_properties(${KINELENS_CUDA_SOURCES} PROPERTIES
    LANGUAGE CXX COMPILE_OPTIONS "-xc++;-include;${CMAKE_CURRENT_SOURCE_DIR}/host_cuda.h")
else()
  target_sources(runner PRIVATE ${KINELENS_KERNELS}/cuda/absent.cpp)
endif()
kinelens_link_kernels(runner)
