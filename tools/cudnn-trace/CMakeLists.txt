file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cudnn-trace ${sources})
target_link_libraries(cudnn-trace PRIVATE proto fmt::fmt CLI11::CLI11 PkgConfig::re2 yaml-cpp
                                          ${CMAKE_DL_LIBS})
# Optimizing the parser of the command line doubles its compile time.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
