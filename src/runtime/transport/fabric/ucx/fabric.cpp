#include "runtime/transport/fabric/fabric.h"

#include <fmt/format.h>

#include "runtime/transport/fabric/ucx/context.h"
#include "runtime/transport/fabric/ucx/port.h"

namespace stepwatch::transport {
namespace ucx {
namespace {

class UcxFabric final : public Fabric {
 public:
  explicit UcxFabric(const std::vector<Device>& devices) : context_(open_context(devices)) {
    ucp_context_attr_t attributes{};
    attributes.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES;
    check(ucp().context_query(context_.get(), &attributes), "tell its kinds of memory");
    // Before 1.16, an emulated get or put takes any address for one of the host.
    if (ucp().major > 1 || ucp().minor >= 16) device_types_ = attributes.memory_types;
  }

  std::string version() const override { return fmt::format("{}.{}", ucp().major, ucp().minor); }

  std::string sizes() const override { return sizes_set_by_user(); }

  std::unique_ptr<Port> open_port() override { return ucx::open_port(context_); }

  std::shared_ptr<Registration> register_memory(std::span<std::byte> bytes, std::string_view kind,
                                                bool is_writable) override {
    ucs_memory_type_t type = UCS_MEMORY_TYPE_HOST;
    if (kind != "host") {
      if (kind != "cuda" && kind != "rocm") return nullptr;
      type = kind == "cuda" ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_ROCM;
      if ((device_types_ >> static_cast<unsigned>(type) & 1U) == 0) return nullptr;
    }
    return std::make_shared<Mapping>(context_, bytes, type, is_writable);
  }

 private:
  Context context_;
  std::uint64_t device_types_ = 0;
};

}  // namespace
}  // namespace ucx

std::vector<Device> find_devices() {
  const ucx::Context context = ucx::open_context({});
  const auto print = [&](std::FILE* stream) {
    ucx::ucp().context_print_info(context.get(), stream);
  };
  return ucx::devices_in(ucx::printed_by(print), " resource ");
}

std::shared_ptr<Fabric> open_fabric(const std::vector<Device>& devices) {
  return std::make_shared<ucx::UcxFabric>(devices);
}

}  // namespace stepwatch::transport
