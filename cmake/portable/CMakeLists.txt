# Makes programs that need only glibc 2.28, by linking the usual objects against that glibc and
# against static copies of everything else. No compiler flag changes, so what is shipped is the code
# that the tests ran, and a function that glibc 2.28 lacks is an error of the link.
file(GLOB gcc_libraries ${CUDNNTRACE_RUNTIME}/lib/gcc/*/*/libstdc++.a)
file(GLOB sysroot ${CUDNNTRACE_RUNTIME}/*/sysroot)
if(NOT gcc_libraries OR NOT sysroot)
  message(FATAL_ERROR "${CUDNNTRACE_RUNTIME} holds no glibc 2.28; run tools/setup package")
endif()
cmake_path(GET gcc_libraries PARENT_PATH gcc_libraries)

add_library(portable STATIC fmt_definitions.cpp newer_glibc.cpp)
target_include_directories(portable SYSTEM PRIVATE
                           $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_options(portable INTERFACE --sysroot=${sysroot} -static-libstdc++ -static-libgcc
                                       LINKER:--as-needed,--gc-sections)
foreach(folder ${gcc_libraries} ${sysroot}/usr/lib64 ${sysroot}/lib64)
  target_link_options(portable INTERFACE -B${folder} -L${folder})
endforeach()
# Before glibc 2.34 these were libraries of their own.
set(CMAKE_CXX_STANDARD_LIBRARIES "-ldl -lpthread -lrt" PARENT_SCOPE)

# These two packages describe only their shared libraries.
find_library(YAML_CPP_ARCHIVE libyaml-cpp.a REQUIRED)
set_target_properties(yaml-cpp PROPERTIES IMPORTED_LOCATION_RELEASE ${YAML_CPP_ARCHIVE})
set_target_properties(fmt::fmt PROPERTIES IMPORTED_LOCATION_RELEASE
                                          ${CMAKE_CURRENT_BINARY_DIR}/libportable.a)
