#include "runtime/transport/fabric/ucx/imports.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace stepwatch::transport::ucx {
namespace {

/// An ELF file as the dynamic linker has loaded it.
struct Image {
  std::uintptr_t base = 0;
  std::span<const Elf64_Phdr> segments;

  const Elf64_Phdr* segment(Elf64_Word type) const {
    const auto found = std::ranges::find(segments, type, &Elf64_Phdr::p_type);
    return found != segments.end() ? &*found : nullptr;
  }

  bool holds(std::uintptr_t address) const {
    return std::ranges::any_of(segments, [&](const Elf64_Phdr& part) {
      return part.p_type == PT_LOAD && address - (base + part.p_vaddr) < part.p_memsz;
    });
  }

  /// glibc has added the base to the addresses in the dynamic section, and musl has not.
  template <class T>
  T* at(std::uintptr_t address) const {
    return std::bit_cast<T*>(holds(address) ? address : base + address);
  }
};

/// It has no segments if no library holds the address.
Image image_holding(const void* inside) {
  struct Search {
    std::uintptr_t address;
    Image found;
  } search{std::bit_cast<std::uintptr_t>(inside), {}};
  const auto visit = [](dl_phdr_info* info, std::size_t, void* data) {
    auto& [address, found] = *static_cast<Search*>(data);
    const Image image{info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}};
    if (image.holds(address)) found = image;
    return 0;
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

/// The entries of its global offset table that hold the address of `name`.
std::vector<std::uintptr_t> slots_of(const Image& image, std::string_view name) {
  const Elf64_Phdr* dynamic = image.segment(PT_DYNAMIC);
  if (dynamic == nullptr) return {};
  std::map<Elf64_Sxword, Elf64_Xword> tags;
  for (const auto* entry = image.at<const Elf64_Dyn>(image.base + dynamic->p_vaddr);
       entry->d_tag != DT_NULL; ++entry) {
    tags[entry->d_tag] = entry->d_un.d_val;
  }
  const auto* symbols = image.at<const Elf64_Sym>(tags[DT_SYMTAB]);
  const auto* names = image.at<const char>(tags[DT_STRTAB]);
  std::vector<std::uintptr_t> slots;
  // The second table has the calls of a library that was built with -fno-plt.
  for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    for (const Elf64_Rela& relocation :
         std::span(image.at<const Elf64_Rela>(tags[table]), tags[size] / sizeof(Elf64_Rela))) {
      if (name == names + symbols[ELF64_R_SYM(relocation.r_info)].st_name) {
        slots.push_back(image.base + relocation.r_offset);
      }
    }
  }
  return slots;
}

bool overwrite(const Image& image, std::uintptr_t slot, void* value) {
  const auto page_size = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto page_of = [&](std::uintptr_t address) { return address - address % page_size; };
  // The dynamic linker has made the pages of this segment read-only, except a last partial one.
  const Elf64_Phdr* sealed = image.segment(PT_GNU_RELRO);
  const bool is_sealed = sealed != nullptr && slot >= page_of(image.base + sealed->p_vaddr) &&
                         slot < page_of(image.base + sealed->p_vaddr + sealed->p_memsz);
  auto* page = std::bit_cast<void*>(page_of(slot));
  if (is_sealed && mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) return false;
  std::atomic_ref(*std::bit_cast<void**>(slot)).store(value);
  if (is_sealed) mprotect(page, page_size, PROT_READ);
  return true;
}

}  // namespace

bool redirect_import(const void* inside, std::string_view name, void* replacement) {
  const Image image = image_holding(inside);
  const std::vector<std::uintptr_t> slots = slots_of(image, name);
  return !slots.empty() && std::ranges::all_of(slots, [&](std::uintptr_t slot) {
    return overwrite(image, slot, replacement);
  });
}

}  // namespace stepwatch::transport::ucx
