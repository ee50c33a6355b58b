#include "import/recording/launch_details.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "base/text.h"

namespace stepwatch::recording {
namespace {

/// Gives zeros and empty texts beyond the end.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }

  template <class Number>
  Number number() {
    Number value = 0;
    if (rest_.size() >= sizeof value) rest_.copy(reinterpret_cast<char*>(&value), sizeof value);
    skip(sizeof value);
    return value;
  }

  std::string text() {
    const std::string_view value = rest_.substr(0, rest_.find('\0'));
    skip(value.size() + 1);
    return to_valid_utf8(value);
  }

 private:
  void skip(std::size_t bytes) { rest_.remove_prefix(std::min(bytes, rest_.size())); }

  std::string_view rest_;
};

}  // namespace

LaunchDetails decode_details(std::string_view bytes) {
  Fields fields(bytes);
  LaunchDetails details;
  if (const auto blocks = fields.number<std::int64_t>(); blocks >= 0) details.blocks = blocks;
  details.op_type = fields.text();
  details.task_type = fields.text();
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  while (!fields.empty()) {
    const bool is_output = fields.number<std::uint8_t>() != 0;
    std::vector<std::int64_t> shape(fields.number<std::uint8_t>());
    const std::string type = fields.text();
    const std::string format = fields.text();
    for (std::int64_t& extent : shape) extent = fields.number<std::int64_t>();
    (is_output ? outputs : inputs)
        .push_back(fmt::format("{}[{}]{}{}", type, fmt::join(shape, ","), format.empty() ? "" : " ",
                               format));
  }
  details.tensors = fmt::format("{}", fmt::join(inputs, ", "));
  if (!outputs.empty()) {
    details.tensors += fmt::format("{}-> {}", inputs.empty() ? "" : " ", fmt::join(outputs, ", "));
  }
  return details;
}

}  // namespace stepwatch::recording
