#pragma once

#include <sys/types.h>

#include <deque>
#include <string>
#include <vector>

#include "base/file.h"
#include "commands/watch/routine.h"

namespace stepwatch::commands {

/// Runs a program once for each alert, in their order, without ever making the watcher wait for it.
class AlertProgram {
 public:
  /// Looks for it as a shell would. Throws UsageError if it cannot be run.
  explicit AlertProgram(const std::string& name);

  /// The program gets `input` on its standard input, and no arguments.
  void add(std::string input);
  /// Starts the next run if the last has ended. Returns what there is to tell the user.
  std::vector<std::string> poll();
  bool is_idle() const { return child_ == 0 && inputs_.empty(); }

 private:
  void start(const std::string& input);
  void reap();

  Path path_;
  std::deque<std::string> inputs_;
  pid_t child_ = 0;
  SteadyClock::time_point deadline_;
  /// What it prints must not get between the alerts, or into the live view.
  FileHandle output_{nullptr, std::fclose};
  std::vector<std::string> notes_;
};

}  // namespace stepwatch::commands
