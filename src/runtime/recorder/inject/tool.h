#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "runtime/recorder/events/events.h"

namespace stepwatch::recorder::inject {

/// Another profiler, to which we are a client. Domains and ids are its own; null is its default.
class Tool {
 public:
  Tool() = default;
  Tool(const Tool&) = delete;
  Tool& operator=(const Tool&) = delete;
  virtual ~Tool() = default;

  virtual void* create_domain(const char* name) = 0;
  virtual void mark(void* domain, const char* name, const stepwatch_stream* stream) = 0;
  virtual std::uint64_t start(void* domain, const char* name, const stepwatch_stream* stream) = 0;
  virtual void end(void* domain, std::uint64_t id) = 0;
  /// Returns what `pop` needs, for a tool that has no stack of its own.
  virtual std::uint64_t push(void* domain, const char* name, const stepwatch_stream* stream) {
    return start(domain, name, stream);
  }
  virtual void pop(void* domain, std::uint64_t pushed) { end(domain, pushed); }
  virtual void note_memory(void* /*domain*/, const MemoryChange& /*change*/) {}
};

// These return null if the library has no such entry point, or it refuses.
std::unique_ptr<Tool> attach_nvtx_tool(void* library);
std::unique_ptr<Tool> attach_mstx_tool(void* library);

/// The path of the library that MSTX clients would use if no variable named us; empty if there is
/// none. Ascend's own profilers set no variable, and listen through libprofapi.so.
std::string find_default_mstx_tool();

}  // namespace stepwatch::recorder::inject
