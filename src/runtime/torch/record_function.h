#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

/// PyTorch's RecordFunction, reached without linking against it. This is a private interface:
/// stepwatch/torch/_observers.py checks the installed headers before any of it is used.
namespace stepwatch::torch {

struct RecordFunction;

/// What a start callback hands to its end callback. PyTorch deletes it.
struct Observation {
  Observation() = default;
  Observation(const Observation&) = delete;
  Observation& operator=(const Observation&) = delete;
  virtual ~Observation() = default;
};

constexpr std::size_t kOperatorScope = 0;
constexpr std::size_t kUserScope = 7;

struct Callback {
  std::unique_ptr<Observation> (*start)(const RecordFunction&) = nullptr;
  void (*end)(const RecordFunction&, Observation*) = nullptr;
  double sampling = 1;
  std::array<bool, 10> scopes = {};
  bool needs_inputs = false;
  bool needs_outputs = false;
  bool needs_ids = false;
};
static_assert(sizeof(Callback) == 40);

/// An operator's argument. A tensor's payload is the tensor itself.
struct Value {
  static constexpr std::uint32_t kTensor = 1;
  const std::uint64_t* payload;
  std::uint32_t tag;
};

/// A dense tensor that can be asked its shape without running Python or raising an error.
struct TensorInfo {
  const char* type;
  std::span<const std::int64_t> shape;
};

class Runtime {
 public:
  /// False unless libtorch_cpu.so is loaded and has all that is needed.
  bool find();

  std::uint64_t add(const Callback& callback) const { return add_(callback); }
  void remove(std::uint64_t handle) const { remove_(handle); }
  const char* name_of(const RecordFunction& function) const { return name_(&function); }

  /// A tensor that is about to be passed to an operator, and what tells dense ones.
  struct Sample {
    const std::uint64_t* tensor = nullptr;
    std::uint64_t keys = 0;
    std::uint64_t dense_key = 0;
    std::uint64_t unsafe_keys = 0;
  };
  /// From a start callback. Learns where inputs are kept, which no exported function tells.
  void learn_layout(const RecordFunction& function, const Sample& sample);
  bool knows_layout() const { return inputs_word_.has_value(); }

  /// Only in a start callback. Empty if the layout is unknown.
  std::span<const Value> inputs_of(const RecordFunction& function) const;
  std::optional<TensorInfo> describe(const Value& value) const;

 private:
  std::uint64_t (*add_)(Callback) = nullptr;
  void (*remove_)(std::uint64_t) = nullptr;
  const char* (*name_)(const RecordFunction*) = nullptr;
  std::size_t (*count_inputs_)(const RecordFunction*) = nullptr;
  // From PyTorch's stable C interface.
  std::int32_t (*get_dimensions_)(const Value*, std::int64_t*) = nullptr;
  std::int32_t (*get_sizes_)(const Value*, const std::int64_t**) = nullptr;
  std::int32_t (*get_type_)(const Value*, std::int32_t*) = nullptr;
  std::int32_t (*get_device_type_)(const Value*, std::int32_t*) = nullptr;
  std::array<const char*, 64> type_names_ = {};

  std::optional<std::size_t> inputs_word_;
  std::size_t keys_word_ = 0;
  Sample sample_;
};

}  // namespace stepwatch::torch
