#pragma once

#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>

/// NVTX and MSTX attach a tool in the same way: the client hands out, module by module, a table
/// with the address of each of its function pointers, and the tool fills those that it serves.
namespace stepwatch::recorder::inject {

using AnyFunction = void (*)();
using FunctionTable = AnyFunction**;
using GetTable = int (*)(int module, FunctionTable* table, unsigned* size);

/// Where in the tables a function of this signature goes.
template <class Function>
struct Slot {
  int module;
  unsigned index;
};

/// A client's tables, as the tool sees them.
class ClientTables {
 public:
  /// The two interfaces disagree on what `get` returns for success.
  ClientTables(GetTable get, bool is_zero_success) : get_(get), is_zero_success_(is_zero_success) {}

  /// False for a slot that the client is too old to have.
  template <class Function>
  bool install(Slot<Function> slot, std::type_identity_t<Function>* function) const {
    FunctionTable table = nullptr;
    unsigned size = 0;
    if ((get_(slot.module, &table, &size) == 0) != is_zero_success_ || table == nullptr ||
        slot.index >= size || table[slot.index] == nullptr) {
      return false;
    }
    *table[slot.index] = reinterpret_cast<AnyFunction>(function);
    return true;
  }

 private:
  GetTable get_;
  bool is_zero_success_;
};

/// Our own tables, as a client of another tool. They are larger than any that a tool knows of.
class ToolTables {
 public:
  ToolTables() noexcept {
    for (std::size_t module = 0; module < kModules; ++module) {
      for (std::size_t index = 1; index < kSlots; ++index) {
        addresses_[module][index] = &functions_[module][index];
      }
    }
  }
  ToolTables(const ToolTables&) = delete;
  ToolTables& operator=(const ToolTables&) = delete;
  ~ToolTables() = default;

  bool get(int module, FunctionTable* table, unsigned* size) noexcept {
    if (module < 1 || std::cmp_greater_equal(module, kModules)) return false;
    if (table != nullptr) *table = addresses_[module].data();
    if (size != nullptr) *size = kSlots;
    return true;
  }

  template <class Function>
  bool has(Slot<Function> slot) const noexcept {
    return functions_[slot.module][slot.index] != nullptr;
  }

  /// Returns 0 or null if the tool has left the slot empty.
  template <class Result, class... Parameters, class... Arguments>
  Result call(Slot<Result(Parameters...)> slot, Arguments... arguments) const {
    if (!has(slot)) return Result();
    return reinterpret_cast<Result (*)(Parameters...)>(functions_[slot.module][slot.index])(
        arguments...);
  }

 private:
  static constexpr std::size_t kModules = 7;
  static constexpr std::size_t kSlots = 32;

  std::array<std::array<AnyFunction, kSlots>, kModules> functions_ = {};
  std::array<std::array<AnyFunction*, kSlots>, kModules> addresses_ = {};
};

}  // namespace stepwatch::recorder::inject
