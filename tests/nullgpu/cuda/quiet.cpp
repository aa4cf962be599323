// At each heuristic query cuDNN prints 20 lines about the functions that the driver stand-in lacks
// on purpose. They would bury what the program under test has to say.
#include <cstdarg>
#include <cstdio>
#include <string_view>

// Under a name of its own, since fortified headers define fprintf inline.
extern "C" int print_unless_complaint(FILE* stream, const char* format, ...) asm("fprintf");

int print_unless_complaint(FILE* stream, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  bool is_complaint = false;
  if (std::string_view(format).starts_with("Could not load symbol %s.")) {
    va_list copy;
    va_copy(copy, arguments);
    const std::string_view symbol = va_arg(copy, const char*);
    is_complaint = symbol.starts_with("cu") && !symbol.starts_with("cudnn");
    va_end(copy);
  }
  const int written = is_complaint ? 0 : std::vfprintf(stream, format, arguments);
  va_end(arguments);
  return written;
}
