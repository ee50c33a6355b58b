#pragma once

#include <Python.h>

/// Python runs inside some calls of the recorder, whose C interface cannot carry an exception.
namespace stepwatch::python {

/// An exception, out of the way while Python is called.
class SavedException {
 public:
  SavedException() { PyErr_Fetch(&type_, &value_, &traceback_); }
  SavedException(const SavedException&) = delete;
  SavedException& operator=(const SavedException&) = delete;
  ~SavedException() { PyErr_Restore(type_, value_, traceback_); }

 private:
  PyObject* type_ = nullptr;
  PyObject* value_ = nullptr;
  PyObject* traceback_ = nullptr;
};

/// The exception of a thread, from the call back in which it struck until the recorder returns.
class HeldException {
 public:
  /// Takes the exception that is set.
  static void hold() {
    held = new SavedException;
    ++holders;
  }
  static bool exists() { return holders != 0 && held != nullptr; }

  /// Follows each call of the recorder that may put a marker on a stream. Returns whether it has
  /// set an exception.
  static bool raise() {
    if (!exists() || PyErr_Occurred() != nullptr) [[likely]] {
      return false;
    }
    delete held;
    held = nullptr;
    --holders;
    return true;
  }

 private:
  static inline constinit thread_local SavedException* held = nullptr;
  /// Under the GIL. It spares a range the search for its thread's storage.
  static inline constinit int holders = 0;
};

}  // namespace stepwatch::python
