#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/warnings.h"
#include "engine/outcome.h"
#include "engine/presentation.h"
#include "output/text/terminal.h"
#include "table/table.h"

namespace stepwatch::engine {

/// What a command found. From its tables and its text follow all the formats.
class Result {
 public:
  Result() = default;
  Result(const Result&) = delete;
  Result& operator=(const Result&) = delete;
  virtual ~Result() = default;

  /// They refer to the result, which must outlive them.
  virtual std::vector<Table> tables() const = 0;
  /// For a person to read, with at most `top` rows in each section.
  virtual std::string text(const Terminal& terminal, std::size_t top) const = 0;

  /// The table that goes into a single CSV file; by default the first.
  virtual std::string_view main_table() const { return {}; }
  /// By default, the text and all the tables.
  virtual void write_page(TextSink& sink) const;
  /// Set if the command was asked to check something, and found it wanting.
  virtual std::optional<ExitStatus> failed_check() const { return std::nullopt; }
  bool is_regression() const { return failed_check() == ExitStatus::kRegression; }

  /// Writes what the request asks for. By default that is the result itself, by Presentation.
  virtual void deliver(const Request& request, Warnings& warnings);
  /// What to tell the user about that.
  virtual std::vector<std::string> notes() const { return {}; }

  /// The files that it was made from, which it refuses to be saved over.
  void set_inputs(std::vector<Path> inputs) { inputs_ = std::move(inputs); }
  void save(const Presentation& presentation) const;
  /// Of a format that is one text, without colour.
  std::string to_string(const Presentation& presentation) const;

 private:
  void render(const Presentation& presentation, const Terminal& terminal, TextSink& sink) const;

  std::vector<Path> inputs_;
};

/// The result of an analysis that has nothing but a report, with functions for its tables and text.
template <class Report, auto kTables, auto kText>
class ReportResult : public Result {
 public:
  explicit ReportResult(Report report) : report_(std::move(report)) {}

  const Report& report() const { return report_; }
  std::vector<Table> tables() const final { return kTables(report_); }
  std::string text(const Terminal& terminal, std::size_t top) const final {
    return kText(report_, terminal, top);
  }

 private:
  Report report_;
};

}  // namespace stepwatch::engine
