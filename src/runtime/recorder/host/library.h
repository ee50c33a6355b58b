#pragma once

#include <dlfcn.h>

#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stepwatch::recorder {

/// The paths of the shared libraries in this process, in the order in which they were loaded.
std::vector<std::string> loaded_libraries();

/// The first whose file name begins with `name`; empty if there is none. Asking the loader spares
/// parsing LD_PRELOAD, with its two separators and bare names.
std::string find_loaded_library(std::string_view name);

/// A vendor's library, which stays loaded. Failures throw std::runtime_error.
class Library {
 public:
  explicit Library(std::string name)
      : name_(std::move(name)), handle_(::dlopen(name_.c_str(), RTLD_LAZY)) {
    if (handle_ == nullptr) throw std::runtime_error(name_ + " cannot be loaded");
  }

  /// The first of `names` that it has, or null.
  template <class Function>
  Function* find(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      if (void* symbol = ::dlsym(handle_, name)) return reinterpret_cast<Function*>(symbol);
    }
    return nullptr;
  }

  template <class Function>
  Function* need(std::initializer_list<const char*> names) const {
    if (auto* function = find<Function>(names)) return function;
    throw std::runtime_error(name_ + " lacks " + *names.begin());
  }

 private:
  std::string name_;
  void* handle_;
};

}  // namespace stepwatch::recorder
