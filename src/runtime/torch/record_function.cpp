#include "runtime/torch/record_function.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <string>

namespace stepwatch::torch {
namespace {

/// Both objects are larger than this in every version.
constexpr std::size_t kFunctionWords = 36;
constexpr std::size_t kTensorWords = 23;
/// Asking one of its tensors for sizes that are symbolic crashes some versions. Those that the
/// compiler makes have the dispatch keys of another device.
constexpr std::int32_t kMetaDevice = 14;

template <class Pointer>
bool look_up(void* library, const char* name, Pointer& function) {
  function = reinterpret_cast<Pointer>(::dlsym(library, name));
  return function != nullptr;
}

std::span<const Value> values_at(const RecordFunction& function, std::size_t word) {
  struct {
    const Value* data;
    std::size_t size;
  } values = {};
  std::memcpy(&values, reinterpret_cast<const std::uint64_t*>(&function) + word, sizeof values);
  return {values.data, values.size};
}

/// Arguments are boxed in a caller's frame, and all between here and there can be read.
bool is_in_a_caller(const void* address) {
  const auto distance = reinterpret_cast<std::uintptr_t>(address) -
                        reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  return distance < 4096;
}

}  // namespace

bool Runtime::find() {
  void* library = ::dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return false;
  for (const char* name : {"bool", "uint8", "int8", "int16", "int32", "int64", "uint16", "uint32",
                           "uint64", "float16", "bfloat16", "float32", "float64", "float8_e4m3fn",
                           "float8_e5m2", "complex32", "complex64", "complex128"}) {
    std::int32_t (*number_of)() = nullptr;
    if (look_up(library, (std::string("aoti_torch_dtype_") + name).c_str(), number_of)) {
      type_names_[number_of() % type_names_.size()] = name;
    }
  }
  look_up(library, "aoti_torch_get_dim", get_dimensions_);
  look_up(library, "aoti_torch_get_sizes", get_sizes_);
  look_up(library, "aoti_torch_get_dtype", get_type_);
  look_up(library, "aoti_torch_get_device_type", get_device_type_);
  look_up(library, "_ZNK2at14RecordFunction10num_inputsEv", count_inputs_);
  return look_up(library, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE", add_) &&
         look_up(library, "_ZN2at14removeCallbackEm", remove_) &&
         look_up(library, "_ZNK2at14RecordFunction4nameEv", name_);
}

void Runtime::learn_layout(const RecordFunction& function, const Sample& sample) {
  if (knows_layout() || get_dimensions_ == nullptr || get_sizes_ == nullptr ||
      get_type_ == nullptr || get_device_type_ == nullptr || count_inputs_ == nullptr) {
    return;
  }
  const std::span tensor(sample.tensor, kTensorWords);
  keys_word_ = std::ranges::find(tensor, sample.keys) - tensor.begin();
  sample_ = sample;
  for (std::size_t word = 0; keys_word_ < kTensorWords && word + 1 < kFunctionWords; ++word) {
    const std::span<const Value> values = values_at(function, word);
    if (values.size() == count_inputs_(&function) && is_in_a_caller(values.data()) &&
        values.front().payload == sample.tensor && values.front().tag == Value::kTensor) {
      inputs_word_ = word;
      return;
    }
  }
}

std::span<const Value> Runtime::inputs_of(const RecordFunction& function) const {
  return inputs_word_ ? values_at(function, *inputs_word_) : std::span<const Value>();
}

std::optional<TensorInfo> Runtime::describe(const Value& value) const {
  if (value.tag != Value::kTensor) return std::nullopt;
  const std::uint64_t keys = value.payload[keys_word_];
  std::int64_t dimensions = 0;
  const std::int64_t* sizes = nullptr;
  std::int32_t type = 0;
  std::int32_t device = 0;
  if ((keys & sample_.dense_key) == 0 || (keys & sample_.unsafe_keys) != 0 ||
      get_device_type_(&value, &device) != 0 || device == kMetaDevice ||
      get_dimensions_(&value, &dimensions) != 0 || get_sizes_(&value, &sizes) != 0 ||
      get_type_(&value, &type) != 0) {
    return std::nullopt;
  }
  return TensorInfo{type_names_[type % type_names_.size()],
                    {sizes, static_cast<std::size_t>(dimensions)}};
}

}  // namespace stepwatch::torch
