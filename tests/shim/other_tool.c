/* Another preloaded tool that hooks dlsym, as GPU-sharing limiters do. It prints each name. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

void* dlsym(void* handle, const char* name) {
  void* (*real)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  if (!real) real = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
  dprintf(1, "saw %s\n", name);
  return real(handle, name);
}
