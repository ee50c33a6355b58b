#include "import/trace_json/rare_arguments.h"

#include <simdjson.h>

#include <cmath>

#include "import/trace_json/framing.h"

namespace stepwatch::trace_json {

struct RareArguments::Parsed {
  simdjson::dom::parser parser;
  simdjson::dom::object object;
  bool is_loaded = false;

  template <class Value>
  std::optional<Value> find(std::string_view key) const {
    Value value{};
    if (!is_loaded || object.at_key(key).get(value) != simdjson::SUCCESS) return std::nullopt;
    return value;
  }
};

RareArguments::RareArguments() : parsed_(std::make_unique<Parsed>()) {}

RareArguments::~RareArguments() = default;

void RareArguments::load(const TraceEvent& event) {
  const std::string_view text =
      event.from_arguments.substr(0, ValueScanner().feed(event.from_arguments));
  parsed_->is_loaded =
      !text.empty() &&
      parsed_->parser.parse(text.data(), text.size()).get(parsed_->object) == simdjson::SUCCESS;
}

std::optional<std::int64_t> RareArguments::integer(std::string_view key) const {
  if (const auto whole = parsed_->find<std::int64_t>(key)) return whole;
  // A script that saved the trace again may have added ".0".
  const auto real = parsed_->find<double>(key);
  return real && std::abs(*real) < 0x1p63 ? std::optional(std::llround(*real)) : std::nullopt;
}

std::optional<std::string_view> RareArguments::text(std::string_view key) const {
  return parsed_->find<std::string_view>(key);
}

bool RareArguments::is_true(std::string_view key) const {
  return parsed_->find<bool>(key).value_or(false);
}

}  // namespace stepwatch::trace_json
