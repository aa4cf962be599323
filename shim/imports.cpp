#include "shim/imports.h"

#include <elf.h>

#include <span>

namespace cudnntrace::shim {
namespace {

#ifdef __x86_64__
constexpr uint32_t kCalled = R_X86_64_JUMP_SLOT, kAddressed = R_X86_64_GLOB_DAT;
#else
constexpr uint32_t kCalled = R_AARCH64_JUMP_SLOT, kAddressed = R_AARCH64_GLOB_DAT;
#endif

uint64_t value_of(const LoadedObject& object, int64_t tag) {
  const auto* entry = reinterpret_cast<const Elf64_Dyn*>(object.dynamic_section);
  while (entry && entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
  return entry && entry->d_tag == tag ? entry->d_un.d_val : 0;
}

// The loader adds the offset itself, except in a dynamic section that is read-only.
template <class Element>
const Element* table_of(const LoadedObject& object, int64_t tag) {
  const uint64_t value = value_of(object, tag);
  return reinterpret_cast<const Element*>(value < object.begin ? value + object.offset : value);
}

}  // namespace

std::vector<Import> imports_of(const LoadedObject& object, std::string_view prefix) {
  const auto* symbols = table_of<Elf64_Sym>(object, DT_SYMTAB);
  const auto* names = table_of<char>(object, DT_STRTAB);
  std::vector<Import> imports;
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
    const size_t count = value_of(object, size) / sizeof(Elf64_Rela);
    for (const Elf64_Rela& relocation : std::span(table_of<Elf64_Rela>(object, table), count)) {
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      if (type != kCalled && type != kAddressed) continue;
      const char* name = names + symbols[ELF64_R_SYM(relocation.r_info)].st_name;
      if (!std::string_view(name).starts_with(prefix)) continue;
      imports.push_back({name, *reinterpret_cast<void**>(object.offset + relocation.r_offset)});
    }
  }
  return imports;
}

}  // namespace cudnntrace::shim
