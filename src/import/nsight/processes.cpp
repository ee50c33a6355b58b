#include "import/nsight/processes.h"

#include <fmt/format.h>

#include <utility>

#include "base/text.h"

namespace stepwatch::nsight {
namespace {

// From the lowest bits up, a global id has the thread, the process, and the machine.
constexpr int kIdBits = 24;
constexpr std::int64_t kIdMask = (std::int64_t{1} << kIdBits) - 1;
constexpr std::size_t kMostProcesses = 16'384;

}  // namespace

Processes::Processes(const sqlite::Database& database, Choices choices, Warnings& warnings)
    : database_(&database), choices_(std::move(choices)), warnings_(&warnings) {
  scan(database, "StringIds", {"id", "value"}, [&](const sqlite::Row& row) {
    const auto id = row.integer(0);
    const auto value = row.text(1);
    if (id && value) strings_.add(*id, texts_.intern(to_valid_utf8(*value)));
  });
  strings_.seal();
  scan(database, "ThreadNames", {"globalTid?", "nameId?"},
       [&](const sqlite::Row& row) { thread_names_[row.integer(0).value_or(0)] = row.integer(1); });
}

Process& Processes::of(std::int64_t global_id) {
  Process& process = processes_.try_emplace(global_id >> kIdBits, choices_).first->second;
  if (processes_.size() > kMostProcesses)
    throw Error(database_->name(),
                fmt::format("it has more than the limit of {} processes", kMostProcesses));
  return process;
}

ThreadIndex Processes::thread(Process& process, std::int64_t global_id) {
  const auto [entry, is_new] = process.threads.try_emplace(global_id);
  if (!is_new) return entry->second;
  Thread thread{global_id >> kIdBits & kIdMask, global_id & kIdMask};
  if (const auto text = string(thread_names_[global_id])) {
    thread.is_autograd = text->starts_with("pt_autograd");
    thread.name = process.profile().names.intern(*text);
  }
  return entry->second = process.builder.add_thread(thread);
}

std::optional<std::string_view> Processes::string(std::optional<std::int64_t> id) const {
  const NameId* found = id ? strings_.find(*id) : nullptr;
  return found != nullptr ? std::optional(texts_[*found]) : std::nullopt;
}

NameId Processes::name(Process& process, std::optional<std::int64_t> id) {
  const auto text = string(id);
  if (!text) {
    warnings_->add(Problem::kUnknownName);
    return process.profile().names.intern(kUnnamed);
  }
  const auto [entry, is_new] = process.names.try_emplace(id.value_or(0));
  if (is_new) entry->second = process.profile().names.intern(*text);
  return entry->second;
}

std::optional<Interval> Processes::interval(const sqlite::Row& row, std::string_view table) {
  const auto start = row.integer(0);
  const auto end = row.integer(1);
  if (start && end && is_valid_time(*start) && is_valid_time(*end) && *start <= *end)
    return Interval{*start, *end};
  warnings_->add(Problem::kInvalidEvent, table);
  return std::nullopt;
}

}  // namespace stepwatch::nsight
