#include "import/trace_json/batch_parser.h"

#include <simdjson.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <new>
#include <span>
#include <utility>
#include <vector>

#include "import/trace_json/framing.h"

// Left to itself, simdjson skips unwanted values by counting brackets, and then a stray quote could
// silently swallow the next events. So every value is walked, and each function here returns
// whether its value was sound. Only bare words such as N/A and NaN are let through.
namespace stepwatch::trace_json {
namespace {

namespace ondemand = simdjson::ondemand;

/// Compares against the quoted key in place, which the padding after the batch makes safe.
template <std::size_t kSize>
bool is_key(const char* key, const char (&name)[kSize]) {  // NOLINT(*-avoid-c-arrays)
  return key[kSize - 1] == '"' && key[0] == name[0] && std::memcmp(key, name, kSize - 1) == 0;
}

template <class ReadMember>
bool walk_object(ondemand::value value, ReadMember read_member) {
  ondemand::object object;
  if (value.get_object().get(object) != simdjson::SUCCESS) return false;
  for (auto member : object) {
    if (member.error() != simdjson::SUCCESS) return false;
    ondemand::field& field = member.value_unsafe();
    if (!read_member(field.key().raw(), field.value())) return false;
  }
  return true;
}

bool is_word(std::string_view token) {
  if (token.empty() || token[0] == ',' || token[0] == ':' || token[0] == '}' || token[0] == ']') {
    return false;
  }
  return std::ranges::none_of(token, [](char c) { return c == '"' || c == '\\'; });
}

[[gnu::noinline]] bool skip_container(ondemand::value value, int depth);

inline bool skip(ondemand::value value, int depth) {
  const std::string_view token = value.raw_json_token();
  if (token.starts_with('"')) return value.get_raw_json_string().error() == simdjson::SUCCESS;
  if (token.starts_with('{') || token.starts_with('[')) return skip_container(value, depth + 1);
  return is_word(token);
}

[[gnu::flatten]] bool skip_container(ondemand::value value, int depth) {
  if (depth > kMaxDepth) return false;
  if (value.raw_json_token().starts_with('{')) {
    return walk_object(value,
                       [&](const char*, ondemand::value inner) { return skip(inner, depth); });
  }
  ondemand::array array;
  if (value.get_array().get(array) != simdjson::SUCCESS) return false;
  for (auto element : array) {
    if (element.error() != simdjson::SUCCESS || !skip(element.value_unsafe(), depth)) return false;
  }
  return true;
}

/// Stores a string or a word in `target`, if there is one, and skips anything else.
inline bool read_value(ondemand::value value, Scalar* target, int depth) {
  if (target == nullptr) return skip(value, depth);
  const std::string_view token = trim_back(value.raw_json_token());
  if (token.starts_with('"')) {
    *target = {token.substr(1, token.size() - 2), true, true};
    if (target->text.find('\\') != std::string_view::npos) {
      return value.get_string().get(target->text) == simdjson::SUCCESS;
    }
  } else if (!token.starts_with('{') && !token.starts_with('[') && token != "null") {
    *target = {token, true, false};
  }
  return skip(value, depth);
}

/// As `read_value`, but a list is stored too, as its text.
bool read_list(ondemand::value value, Scalar& target) {
  const std::string_view token = value.raw_json_token();
  if (!token.starts_with('[')) return read_value(value, &target, 2);
  const char* end = nullptr;
  if (!skip(value, 2) || value.current_location().get(end) != simdjson::SUCCESS) return false;
  target = {trim_back({&token.front(), end}), true, false};
  return true;
}

Scalar* find_argument(TraceEvent::Arguments& args, const char* key) {
  if (is_key(key, "correlation")) return &args.correlation;
  if (is_key(key, "connection_id")) return &args.connection;
  if (is_key(key, "Task Type")) return &args.task_type;
  if (is_key(key, "name")) return &args.name;
  if (is_key(key, "Collective name")) return &args.collective;
  if (is_key(key, "Process Group Name")) return &args.group_name;
  if (is_key(key, "Process Group Ranks")) return &args.group_ranks;
  if (is_key(key, "Group size")) return &args.group_size;
  if (is_key(key, "Seq")) return &args.sequence;
  return nullptr;
}

Scalar* find_field(TraceEvent& event, const char* key) {
  if (is_key(key, "ph")) return &event.phase;
  if (is_key(key, "cat")) return &event.category;
  if (is_key(key, "name")) return &event.name;
  if (is_key(key, "pid")) return &event.process;
  if (is_key(key, "tid")) return &event.thread;
  if (is_key(key, "ts")) return &event.start;
  if (is_key(key, "dur")) return &event.duration;
  if (is_key(key, "id")) return &event.id;
  return nullptr;
}

[[gnu::flatten]] bool read_event(ondemand::value object, TraceEvent& event) {
  return walk_object(object, [&](const char* key, ondemand::value value) {
    if (is_key(key, "args") && value.raw_json_token().starts_with('{')) {
      event.from_arguments = value.raw_json_token();
      return walk_object(value, [&](const char* argument, ondemand::value inner) {
        if (is_key(argument, "Input Dims") || is_key(argument, "Input dims"))
          return read_list(inner, event.args.shapes);
        if (is_key(argument, "Concrete Inputs")) return read_list(inner, event.args.values);
        return read_value(inner, find_argument(event.args, argument), 2);
      });
    }
    return read_value(value, find_field(event, key), 1);
  });
}

}  // namespace

struct BatchParser::Buffers {
  ondemand::parser parser;
  std::vector<char> room;
  std::span<char> list;

  /// The events as a list, with simdjson's padding. The copy lies half a page from its source,
  /// since AMD's processors copy far slower between like places of two pages.
  std::span<char> bracket(std::string_view events) {
    constexpr std::size_t kPage = 4096;
    const std::size_t size = events.size() + 2 + simdjson::SIMDJSON_PADDING;
    if (room.size() < size + kPage) room.resize(size + kPage);
    const auto address = [](const char* at) { return reinterpret_cast<std::uintptr_t>(at); };
    const std::size_t skip = (address(events.data()) - address(room.data()) + kPage / 2) % kPage;
    const std::span text = std::span(room).subspan(skip, size);
    text.front() = '[';
    const auto rest =
        text.begin() + 1 + static_cast<std::ptrdiff_t>(events.copy(&text[1], events.size()));
    std::fill(rest, text.end(), ' ');
    *rest = ']';
    return text;
  }
};

BatchParser::BatchParser() : buffers_(std::make_unique<Buffers>()) {}

BatchParser::~BatchParser() = default;

void BatchParser::load(std::string_view events) { buffers_->list = buffers_->bracket(events); }

std::string_view BatchParser::text() const {
  return {&buffers_->list[1], buffers_->list.size() - 2 - simdjson::SIMDJSON_PADDING};
}

std::size_t BatchParser::parse(const EventHandler& on_event) {
  Buffers& buffers = *buffers_;
  const std::span<char> text = buffers.list;
  const std::size_t length = text.size() - simdjson::SIMDJSON_PADDING;
  if (length > buffers.parser.capacity() &&
      buffers.parser.allocate(length + length / 4) != simdjson::SUCCESS) {
    throw std::bad_alloc();
  }

  ondemand::document document;
  ondemand::array array;
  if (buffers.parser.iterate(text.data(), length, text.size()).get(document) != simdjson::SUCCESS ||
      document.get_array().get(array) != simdjson::SUCCESS) {
    return 0;
  }
  std::size_t consumed = 0;
  for (auto element : array) {
    TraceEvent event;
    const char* next = nullptr;
    if (element.error() != simdjson::SUCCESS || !read_event(element.value_unsafe(), event) ||
        document.current_location().get(next) != simdjson::SUCCESS) {
      break;
    }
    consumed = next - text.data() - 1;
    if (!event.from_arguments.empty()) event.from_arguments = {&event.from_arguments.front(), next};
    on_event(event);
  }
  return consumed;
}

}  // namespace stepwatch::trace_json
