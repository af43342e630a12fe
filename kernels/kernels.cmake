# The kernels without Python, for the extension module and for the native test programs.

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Threads REQUIRED)

set(KINELENS_KERNELS ${CMAKE_CURRENT_LIST_DIR})
set(KINELENS_CUDA_SOURCES
  cuda/pool.cu cuda/sort.cu cuda/hard_nms.cu cuda/soft_nms.cu cuda/vote.cu cuda/frames.cu cuda/anchors.cu)
list(TRANSFORM KINELENS_CUDA_SOURCES PREPEND ${KINELENS_KERNELS}/)

add_library(kinelens_settings INTERFACE)
target_include_directories(kinelens_settings INTERFACE ${KINELENS_KERNELS})
target_link_libraries(kinelens_settings INTERFACE Threads::Threads)
# Without contraction, every device rounds the shared arithmetic alike.
target_compile_options(kinelens_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-fno-trapping-math;-Wall;-Wextra>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--threads=0>")

set(common_sources api/checks.cpp api/pooling.cpp api/suppression.cpp api/frames.cpp api/anchors.cpp
  cpu/dispatch.cpp cpu/sort.cpp cpu/threads.cpp)
list(TRANSFORM common_sources PREPEND ${KINELENS_KERNELS}/)
add_library(kinelens_common OBJECT ${common_sources})
target_link_libraries(kinelens_common PRIVATE kinelens_settings)

# Oldest first. The linker keeps the first copy of each inline function, so in this order no code ever calls a
# copy that needs a newer processor than it does itself.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(KINELENS_INSTRUCTION_SETS sse2 avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(KINELENS_INSTRUCTION_SETS neon)
else()
  set(KINELENS_INSTRUCTION_SETS generic)
endif()
set(flags_avx2 -mavx2 -mfma -mf16c)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512vl -mavx512bw)

foreach(name IN LISTS KINELENS_INSTRUCTION_SETS)
  add_library(kinelens_${name} OBJECT
    ${KINELENS_KERNELS}/cpu/pool.cpp ${KINELENS_KERNELS}/cpu/nms.cpp ${KINELENS_KERNELS}/cpu/resize.cpp)
  target_compile_definitions(kinelens_${name} PRIVATE KL_ISA=${name})
  target_compile_options(kinelens_${name} PRIVATE ${flags_${name}})
  target_link_libraries(kinelens_${name} PRIVATE kinelens_settings)
endforeach()

function(kinelens_link_kernels target)
  target_link_libraries(${target} PRIVATE kinelens_settings $<TARGET_OBJECTS:kinelens_common>)
  add_dependencies(${target} kinelens_common)
  foreach(name IN LISTS KINELENS_INSTRUCTION_SETS)
    # As link items, unlike sources, these come after the target's own objects.
    target_link_libraries(${target} PRIVATE $<TARGET_OBJECTS:kinelens_${name}>)
    add_dependencies(${target} kinelens_${name})
  endforeach()
endfunction()
