/* A plug-in that prints what dlsym finds from inside it, which must not depend on the shim. It is
 * built without optimization, so that each look-up has its return address here. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

int lookups_own_symbol(void) { return 1; }

static void show(const char* scope, void* handle, const char* name) {
  dlerror();
  errno = EDOM;
  void* found = dlsym(handle, name);
  const int errno_kept = errno == EDOM;
  const char* error = dlerror();
  Dl_info place = {.dli_fname = "/-"};
  if (found && strncmp(name, "cudnnConv", 9) != 0) dladdr(found, &place);
  printf("%s %s: found=%d in=%s error=%d errno_kept=%d\n", scope, name, found != NULL,
         strrchr(place.dli_fname, '/'), error && strstr(error, name), errno_kept);
}

void show_lookups(void* library) {
  const char* names[] = {"puts",
                         "lookups_own_symbol",
                         "no_such_symbol",
                         "cudnnGetVersion",
                         "cudnnConvolutionForward",
                         "cudnnBackendExecute"};
  for (size_t i = 0; i < sizeof names / sizeof *names; ++i) {
    show("default", RTLD_DEFAULT, names[i]);
    show("next", RTLD_NEXT, names[i]);
    show("program", dlopen(NULL, RTLD_LAZY), names[i]);
    show("library", library, names[i]);
  }
  fflush(stdout);
}

__attribute__((weak)) int cudnnDestroy(void* handle);

void probe(void) {
  puts(!cudnnDestroy ? "absent" : cudnnDestroy(NULL) ? "refused" : "accepted");
  fflush(stdout);
}
