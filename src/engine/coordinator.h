#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <functional>
#include "engine/runner.h"

namespace stepwatch::engine {

/// The client of a command whose files are read by other machines (worker.h). Whoever calls it
/// moves the messages, and need not understand them. A failure ends the inputs and the tasks, and
/// is thrown by `finish`, so that it comes with the same warnings as on one machine.
class Coordinator {
 public:
  struct PlacedTask {
    /// The listing whose workers can reach the files.
    std::size_t place = 0;
    std::string message;
  };

  Coordinator(const Command& command, Request request);
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;
  ~Coordinator() = default;

  /// The paths to list next, and none when all inputs are done.
  std::optional<std::vector<Path>> next_input();
  /// One listing of those paths for each group of workers that sees the same files.
  void take_listings(std::span<const std::string_view> listings);
  /// About `count` tasks that may run at once, and none when the input is done. The partial result
  /// of every one, merged or not, must be taken before the next call.
  std::vector<PlacedTask> next_tasks(std::size_t count);
  void take(std::string_view partial_result);

  /// Can be called once.
  std::unique_ptr<Result> finish(Warnings& warnings);

 private:
  void attempt(const std::function<void()>& work);

  /// Without the paths, which can be many, and which each task would repeat.
  Request request_;
  Warnings warnings_;
  std::unique_ptr<Runner> runner_;
  const Input* input_ = nullptr;
  std::exception_ptr failure_;
};

}  // namespace stepwatch::engine
