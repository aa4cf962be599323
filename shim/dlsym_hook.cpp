// dlsym on a library's handle passes over preloaded symbols, so dlsym itself is hooked.
#include <dlfcn.h>

#include "shim/binding.h"
#include "shim/exports.h"
#include "shim/guest.h"
#include "shim/loaded_objects.h"

namespace cudnntrace::shim {
namespace {

// Whether the look-up is the program's, and would find cuDNN or the shim's export of its name.
const Cudnn* cudnn_meant(void* handle, const char* name, const void* caller) {
  // libcudnn.so finds its parts in this way.
  const auto asker = object_at(caller);
  if (asker && asker->is_part_of_cudnn()) return nullptr;
  const auto owner = object_at(find_symbol(handle, name));
  if (!owner) return nullptr;
  if (owner->is_shim()) return &cudnn_in_scope_of(handle == RTLD_DEFAULT ? caller : nullptr);
  // What the global scope has before the shim is another tool's hook, which leads here in turn.
  const bool is_global = find_symbol(RTLD_DEFAULT, name) == find_symbol(handle, name);
  return is_global && !owner->is_part_of_cudnn() ? nullptr : &cudnn_in_library(handle);
}

__attribute__((noinline)) void* look_up_hooked(void* handle, const char* name) {
  const void* caller = __builtin_return_address(0);
  const InsideHook inside;
  const Cudnn* cudnn = nullptr;
  void* entry = nullptr;
  fenced([&] {
    cudnn = cudnn_meant(handle, name, caller);
    if (cudnn) entry = entry_point(*cudnn, name);
  });
  // The last look-up leaves dlerror() as the program's own would have.
  if (!cudnn) return next_dlsym()(handle, name);
  if (!entry) {
    real_dlsym()(RTLD_NEXT, name);
  } else {
    real_dlsym()(RTLD_DEFAULT, name);
  }
  return entry;
}

}  // namespace

// The function that answers this look-up. Sanitizers get here before they are ready to run
// instrumented code, or strncmp.
extern "C" __attribute__((used, no_sanitize("address", "thread"))) Dlsym
shim_route_dlsym(void* handle, const char* name) {
  const bool may_be_hooked = handle != RTLD_NEXT && name && name[0] == 'c' && name[1] == 'u' &&
                             name[2] == 'd' && name[3] == 'n';
  return may_be_hooked && !steady_thread.is_inside_hook && is_hooked(name) ? look_up_hooked
                                                                           : next_dlsym();
}

}  // namespace cudnntrace::shim

// What RTLD_NEXT and RTLD_DEFAULT find depends on the return address, so the answering function
// must be jumped to. No C++ that GCC 12 takes can guarantee that.
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, %function
  .balign 16
dlsym:
  .cfi_startproc
)"
#if defined(__x86_64__)
    R"(
  endbr64
  push %rdi
  .cfi_adjust_cfa_offset 8
  push %rsi
  .cfi_adjust_cfa_offset 8
  push %rsi  # Keeps the stack aligned.
  .cfi_adjust_cfa_offset 8
  call shim_route_dlsym
  pop %rsi
  .cfi_adjust_cfa_offset -8
  pop %rsi
  .cfi_adjust_cfa_offset -8
  pop %rdi
  .cfi_adjust_cfa_offset -8
  jmp *%rax
)"
#elif defined(__aarch64__)
    R"(
  hint 34  // bti c
  stp x29, x30, [sp, -32]!
  .cfi_adjust_cfa_offset 32
  .cfi_rel_offset x29, 0
  .cfi_rel_offset x30, 8
  stp x0, x1, [sp, 16]
  bl shim_route_dlsym
  mov x16, x0
  ldp x0, x1, [sp, 16]
  ldp x29, x30, [sp], 32
  .cfi_adjust_cfa_offset -32
  .cfi_restore x29
  .cfi_restore x30
  br x16
)"
#else
#error "cuDNN exists only for x86-64 and AArch64"
#endif
    R"(
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
