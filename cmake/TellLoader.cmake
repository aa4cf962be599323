# Runs at install time. Plain LD_PRELOAD=libcudnntrace.so works once the loader knows the folder.
if(NOT "$ENV{DESTDIR}" STREQUAL "" OR CMAKE_INSTALL_PREFIX MATCHES "_CPack_Packages")
  return()
endif()

get_filename_component(folder "${CMAKE_INSTALL_PREFIX}/lib" ABSOLUTE)
if(folder MATCHES "^/usr(/local)?/lib$")
  execute_process(COMMAND /sbin/ldconfig ERROR_QUIET)
endif()
execute_process(COMMAND /sbin/ldconfig -p OUTPUT_VARIABLE known ERROR_QUIET)
string(FIND "${known}" "${folder}/libcudnntrace.so" position)
if(position EQUAL -1)
  message(STATUS "For plain LD_PRELOAD=libcudnntrace.so, first run:\n"
                 "   export LD_LIBRARY_PATH=\"${folder}\${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\"")
endif()
