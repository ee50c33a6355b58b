#pragma once

#include <string>
#include <vector>

#include "app/options.h"
#include "table/table.h"

namespace stepwatch {

struct Terminal;

namespace app {

/// What `summary` or `compare` found, in whichever form a front end asks for.
class Result {
 public:
  /// `inputs` are the files that it was made from, which it refuses to be saved over.
  explicit Result(std::vector<Path> inputs) : inputs_(std::move(inputs)) {}
  Result(const Result&) = delete;
  Result& operator=(const Result&) = delete;
  virtual ~Result() = default;

  /// They refer to the result, which must outlive them.
  virtual std::vector<Table> tables() const = 0;
  virtual bool is_regression() const { return false; }

  /// To the output that `presentation` names, or to standard output.
  void save(const Presentation& presentation) const;
  /// Of a format that is one text, without colour.
  std::string to_string(const Presentation& presentation) const;

 protected:
  virtual void write(const Presentation& presentation) const;

 private:
  virtual void render(const Presentation& presentation, const Terminal& terminal,
                      TextSink& sink) const = 0;

  std::vector<Path> inputs_;
};

}  // namespace app
}  // namespace stepwatch
