#pragma once

#include "base/interruption.h"

namespace stepwatch::cli {

/// While this lives, a signal that would end the process first lets it remove unfinished output.
/// The process still ends by that signal, as a shell expects.
class TidyExit {
 public:
  TidyExit();
  TidyExit(const TidyExit&) = delete;
  TidyExit& operator=(const TidyExit&) = delete;
  ~TidyExit();

 private:
  Interruptible work_;
};

}  // namespace stepwatch::cli
