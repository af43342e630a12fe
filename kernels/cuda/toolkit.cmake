# Finds a CUDA toolkit and sets KINELENS_WITH_CUDA.
#
# KINELENS_CUDA, as a CMake option or an environment variable, is ON (a missing toolkit is an error), OFF or auto.
# CUDAARCHS, or CMAKE_CUDA_ARCHITECTURES, replaces the list of GPUs below.

if(NOT DEFINED KINELENS_CUDA)
  set(KINELENS_CUDA "$ENV{KINELENS_CUDA}")
endif()
string(TOUPPER "${KINELENS_CUDA}" cuda_wanted)
if(NOT cuda_wanted MATCHES "^(ON|OFF|AUTO|)$")
  message(FATAL_ERROR "KINELENS_CUDA must be ON, OFF or auto, got '${KINELENS_CUDA}'.")
endif()

set(KINELENS_WITH_CUDA OFF)
if(cuda_wanted STREQUAL "OFF")
  return()
endif()

# JetPack and NVIDIA's packages install nvcc outside PATH.
find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc
  HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES bin)
set(cuda_version "")
if(CMAKE_CUDA_COMPILER)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_banner)
  if(nvcc_banner MATCHES "release ([0-9]+\\.[0-9]+)")
    set(cuda_version ${CMAKE_MATCH_1})
  endif()
endif()
if(NOT cuda_version VERSION_GREATER_EQUAL 12.0)
  if(cuda_wanted STREQUAL "ON")
    message(FATAL_ERROR "KINELENS_CUDA is ON, but no CUDA toolkit of version 12 or later was found. "
                        "Install one, or set CUDACXX to the path of its nvcc.")
  endif()
  message(STATUS "No CUDA toolkit of version 12 or later: building the CPU kernels only")
  return()
endif()

if(DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES $ENV{CUDAARCHS})
elseif(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  # Turing; Ampere and Ada; Jetson Orin; Hopper. The newest also goes in as PTX, for GPUs yet to come.
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 87-real)
  if(cuda_version VERSION_LESS 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 90)
  else()
    # Data-centre Blackwell; Jetson Thor, which CUDA 13 renumbered; desktop Blackwell.
    set(thor 110)
    if(cuda_version VERSION_LESS 13.0)
      set(thor 101)
    endif()
    list(APPEND CMAKE_CUDA_ARCHITECTURES 90-real 100-real ${thor}-real 120)
  endif()
endif()
string(REPLACE "-real" "" KINELENS_CUDA_ARCHITECTURE_NAMES "${CMAKE_CUDA_ARCHITECTURES}")
string(REPLACE ";" " " KINELENS_CUDA_ARCHITECTURE_NAMES "${KINELENS_CUDA_ARCHITECTURE_NAMES}")

set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
set(KINELENS_WITH_CUDA ON)
message(STATUS "CUDA ${cuda_version}, for ${KINELENS_CUDA_ARCHITECTURE_NAMES}")
