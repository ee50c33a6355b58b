#include "import/flight_recorder/pickle.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/error.h"

namespace stepwatch::flight_recorder {
namespace {

constexpr int kDeepest = 16;

/// A pickle refers to a container before it fills it, so values are first kept by their index.
struct Pickled {
  enum class Kind : std::uint8_t { kNone, kBoolean, kInteger, kReal, kText, kList, kDict };

  Kind kind = Kind::kNone;
  std::uint64_t bits = 0;
  std::string_view text;
  /// Of a dict, keys and values in turn.
  std::vector<std::uint32_t> items;
};

class Unpickler {
 public:
  Unpickler(std::string_view bytes, std::string_view left_out, const Path& name)
      : rest_(bytes), left_out_(left_out), name_(&name), room_(8 * bytes.size() + 4096) {}

  nlohmann::json run() {
    for (char code = 0; (code = take(1).front()) != '.';) {
      if (!push_scalar(code) && !build_container(code)) keep_house(code);
    }
    return unfold(top(), 0);
  }

 private:
  using Kind = Pickled::Kind;

  [[noreturn]] void refuse(const std::string& cause) const { throw Error(*name_, cause); }
  void require(bool holds) const {
    if (!holds) refuse("the pickle is damaged");
  }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) refuse("the pickle is cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint64_t take_unsigned(std::size_t bytes) {
    std::uint64_t value = 0;
    take(bytes).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  void push(std::uint32_t index) {
    if (std::max(values_.size(), stack_.size()) > kMostDumpValues) refuse("it has too many values");
    stack_.push_back(index);
  }
  void push(Pickled value) {
    values_.push_back(std::move(value));
    push(static_cast<std::uint32_t>(values_.size() - 1));
  }
  std::uint32_t top() const {
    require(!stack_.empty());
    return stack_.back();
  }

  /// One of more than 64 bits, such as a hash, is None.
  void push_signed(std::size_t bytes) {
    const std::uint64_t value = take_unsigned(bytes);
    if (bytes > sizeof value) return push(Pickled{});
    const std::uint64_t sign = bytes > 0 ? std::uint64_t{1} << (8 * bytes - 1) : 0;
    push({Kind::kInteger, (value ^ sign) - sign});
  }

  bool push_scalar(char code) {
    switch (code) {
      case 'N': push(Pickled{}); break;
      case '\x88': push({Kind::kBoolean, 1}); break;
      case '\x89': push({Kind::kBoolean, 0}); break;
      case 'K': push({Kind::kInteger, take_unsigned(1)}); break;
      case 'M': push({Kind::kInteger, take_unsigned(2)}); break;
      case 'J': push_signed(4); break;
      case '\x8a': push_signed(take_unsigned(1)); break;
      case 'G': push({Kind::kReal, __builtin_bswap64(take_unsigned(8))}); break;
      case '\x8c':
      case 'C': push({Kind::kText, 0, take(take_unsigned(1))}); break;
      case 'X':
      case 'B': push({Kind::kText, 0, take(take_unsigned(4))}); break;
      default: return false;
    }
    return true;
  }

  std::vector<std::uint32_t> pop(std::size_t count) {
    require(count <= stack_.size());
    std::vector items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  std::vector<std::uint32_t> pop_to_mark() {
    require(!marks_.empty() && marks_.back() <= stack_.size());
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }
  void extend(Kind kind, const std::vector<std::uint32_t>& items) {
    Pickled& container = values_[top()];
    require(container.kind == kind && (kind == Kind::kList || items.size() % 2 == 0));
    container.items.insert(container.items.end(), items.begin(), items.end());
  }

  bool build_container(char code) {
    switch (code) {
      case '}': push({.kind = Kind::kDict}); break;
      case ']':
      case ')': push({.kind = Kind::kList}); break;
      case '\x85':
      case '\x86':
      case '\x87': push({.kind = Kind::kList, .items = pop(code - '\x84')}); break;
      case 't': push({.kind = Kind::kList, .items = pop_to_mark()}); break;
      case 'a': extend(Kind::kList, pop(1)); break;
      case 'e': extend(Kind::kList, pop_to_mark()); break;
      case 's': extend(Kind::kDict, pop(2)); break;
      case 'u': extend(Kind::kDict, pop_to_mark()); break;
      default: return false;
    }
    return true;
  }

  void remember(std::uint64_t key) {
    require(memo_.size() < kMostDumpValues);
    memo_[key] = top();
  }
  void recall(std::uint64_t key) {
    require(memo_.contains(key));
    push(memo_[key]);
  }

  void keep_house(char code) {
    switch (code) {
      case '\x80': take(1); break;  // The protocol.
      case '\x95': take(8); break;  // The length of a frame.
      case '(':
        require(marks_.size() < kMostDumpValues);
        marks_.push_back(stack_.size());
        break;
      case 'q': remember(take_unsigned(1)); break;
      case 'r': remember(take_unsigned(4)); break;
      case '\x94': remember(memo_.size()); break;
      case 'h': recall(take_unsigned(1)); break;
      case 'j': recall(take_unsigned(4)); break;
      default:
        refuse(fmt::format("the pickle is damaged, or holds more than plain data (opcode {:#04x})",
                           static_cast<unsigned char>(code)));
    }
  }

  // NOLINTNEXTLINE(misc-no-recursion): kDeepest bounds it.
  nlohmann::json unfold(std::uint32_t index, int depth) {
    const Pickled& value = values_[index];
    const std::size_t cost = 4 + value.text.size() / 4;
    if (depth > kDeepest || cost > room_ || ++unfolded_ > kMostDumpValues)
      refuse("the pickle nests or repeats itself too much");
    room_ -= cost;
    switch (value.kind) {
      case Kind::kNone: return nullptr;
      case Kind::kBoolean: return value.bits != 0;
      case Kind::kInteger: return static_cast<std::int64_t>(value.bits);
      case Kind::kReal: return std::bit_cast<double>(value.bits);
      case Kind::kText: return value.text;
      case Kind::kList:
      case Kind::kDict: break;
    }
    const bool is_list = value.kind == Kind::kList;
    nlohmann::json all = is_list ? nlohmann::json::array() : nlohmann::json::object();
    for (std::size_t i = 0; i < value.items.size(); i += is_list ? 1 : 2) {
      nlohmann::json item = unfold(value.items[i], depth + 1);
      if (is_list) {
        all.push_back(std::move(item));
        continue;
      }
      require(item.is_primitive());
      const std::string key = item.is_string() ? item.get<std::string>() : item.dump();
      if (key != left_out_) all[key] = unfold(value.items[i + 1], depth + 1);
    }
    return all;
  }

  std::string_view rest_;
  std::string_view left_out_;
  const Path* name_;
  std::size_t room_;
  std::size_t unfolded_ = 0;
  std::vector<Pickled> values_;
  std::vector<std::uint32_t> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::uint64_t, std::uint32_t> memo_;
};

}  // namespace

nlohmann::json read_pickle(std::string_view bytes, std::string_view left_out, const Path& name) {
  return Unpickler(bytes, left_out, name).run();
}

}  // namespace stepwatch::flight_recorder
