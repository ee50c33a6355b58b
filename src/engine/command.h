#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/analysis.h"
#include "engine/outcome.h"

namespace stepwatch::engine {

constexpr Option kJobs{.flags = "-j,--jobs",
                       .kind = Option::Kind::kInteger,
                       .placeholder = "N",
                       .help = "Threads to work with [default: one for each processor]",
                       .least = 1,
                       .most = 4096};

/// A command that the engine runs. Each is a subcommand of the executable and a function in Python.
struct Command {
  Usage usage;
  /// Throws UsageError for a malformed option. It also runs on workers, without the paths.
  std::unique_ptr<Analysis> (*make_analysis)(const Request&) = nullptr;
  /// The tables of its result, for their columns only. Null if they depend on the request.
  std::vector<Table> (*describe_tables)() = nullptr;
  /// For a command that prints more at the very end. The result is null after a failure.
  void (*conclude)(const Request&, const Outcome&, const Result*) = nullptr;
};

template <class Derived>
std::unique_ptr<Analysis> make_analysis(const Request& request) {
  return std::make_unique<Derived>(request);
}

template <class Report, auto kTables>
std::vector<Table> tables_of_empty() {
  static const Report empty{};
  return kTables(empty);
}

/// Gets the result, delivers it, and prints the warnings or the failure, as the executable does.
ExitStatus present(const Command& command, const Request& request,
                   const std::function<std::unique_ptr<Result>(Warnings&)>& get_result);

}  // namespace stepwatch::engine
