#pragma once

#include <Python.h>
#include <unistd.h>

namespace stepwatch::python {

/// Lets other threads run while it lives.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  /// Before 3.14, an exiting Python unwinds a daemon thread that asks for the GIL, which would
  /// abort the process here. So the thread waits for the exit, as in later versions.
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) ::pause();
    }
  }

 private:
  PyThreadState* state_;
};

}  // namespace stepwatch::python
