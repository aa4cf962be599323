# CMake's own messages for a missing or old compiler name no package.
set(compiler_advice "cudnntrace needs GCC 11 or Clang 14, or later. On Debian or Ubuntu:\n"
                    "  sudo apt-get install g++\n"
                    "Without root:\n  conda install -c conda-forge cxx-compiler\n")

if(NOT CMAKE_CXX_COMPILER AND NOT CMAKE_TOOLCHAIN_FILE AND NOT DEFINED ENV{CXX})
  find_program(any_compiler NAMES c++ g++ clang++ NO_CACHE)
  if(NOT any_compiler)
    message(FATAL_ERROR ${compiler_advice})
  endif()
endif()

function(require_recent_compiler)
  set(least_GNU 11)
  set(least_Clang 14)
  if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${least_${CMAKE_CXX_COMPILER_ID}}")
    message(FATAL_ERROR ${compiler_advice})
  endif()
endfunction()
