// A stand-in for another profiler. It attaches through NVTX or MSTX, and prints what it is told.
// It shares no declaration with the recorder.

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <deque>
#include <string>

namespace {

using Function = void (*)();
using GetTable = int (*)(int module, Function*** table, unsigned* size);

template <class Signature>
void install(GetTable get_table, int module, unsigned id, Signature* function) {
  Function** table = nullptr;
  unsigned size = 0;
  get_table(module, &table, &size);
  if (id < size) *table[id] = reinterpret_cast<Function>(function);
}

template <class T>
T member_at(const void* structure, std::size_t offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(structure) + offset, sizeof(T));
  return value;
}

std::uint64_t last_id = 100;

void say(const char* what, const char* domain, const char* name = "", void* stream = nullptr) {
  std::string line = std::string(what) + ' ' + (domain != nullptr ? domain : "-") + ' ' + name;
  if (stream != nullptr) line += " on " + std::to_string(reinterpret_cast<std::uintptr_t>(stream));
  std::puts(line.c_str());
  static_cast<void>(std::fflush(stdout));
}

/// A domain's handle is its name.
const char* create_domain(const char* name) {
  static std::deque<std::string> names;
  return names.emplace_back(name).c_str();
}

void mark(const char* domain, const char* name, void* stream) { say("mark", domain, name, stream); }

std::uint64_t start(const char* domain, const char* name, void* stream) {
  say(("start#" + std::to_string(++last_id)).c_str(), domain, name, stream);
  return last_id;
}

void end(const char* domain, std::uint64_t id) {
  say(("end#" + std::to_string(id)).c_str(), domain);
}

const char* text_of(const void* attributes) { return member_at<const char*>(attributes, 40); }

int push(const char* domain, const void* attributes) {
  say("push", domain, text_of(attributes));
  return 0;
}

int pop(const char* domain) {
  say("pop", domain);
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int InitializeInjectionNvtx2(const void* (*get_export)(std::uint32_t)) {
  const auto get = member_at<GetTable>(get_export(1), 8);
  install(get, 1, 1, +[](const void* a) { mark(nullptr, text_of(a), nullptr); });
  install(get, 1, 4, +[](const void* a) { return start(nullptr, text_of(a), nullptr); });
  install(get, 1, 7, +[](std::uint64_t id) { end(nullptr, id); });
  install(get, 1, 8, +[](const void* a) { return push(nullptr, a); });
  install(get, 1, 11, +[] { return pop(nullptr); });
  install(get, 5, 1, +[](const char* d, const void* a) { mark(d, text_of(a), nullptr); });
  install(get, 5, 2, +[](const char* d, const void* a) { return start(d, text_of(a), nullptr); });
  install(get, 5, 3, end);
  install(get, 5, 4, push);
  install(get, 5, 5, pop);
  install(get, 5, 12, create_domain);
  return 1;
}

// MSPTI's entry point is not a C symbol. It hands it to libprofapi.so instead.
#ifdef THROUGH_PROFAPI
#define InitInjectionMstx fake_attach
#endif
extern "C" int InitInjectionMstx(GetTable get) {
  install(get, 1, 1, +[](const char* name, void* stream) { mark(nullptr, name, stream); });
  install(get, 1, 2, +[](const char* name, void* stream) { return start(nullptr, name, stream); });
  install(get, 1, 3, +[](std::uint64_t id) { end(nullptr, id); });
#ifndef WITHOUT_DOMAINS
  install(get, 2, 1, create_domain);
  install(get, 2, 3, mark);
  install(get, 2, 4, start);
  install(get, 2, 5, end);
  install(
      get, 3, 3, +[](const char* domain, const void* batch) {
        const auto bytes = member_at<std::uint64_t>(member_at<const void*>(batch, 24), 16);
        say("region", domain, std::to_string(bytes).c_str());
      });
#endif
  return 0;
}
// NOLINTEND(readability-identifier-naming)
