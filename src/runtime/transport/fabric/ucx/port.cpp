#include "runtime/transport/fabric/ucx/port.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/text.h"
#include "runtime/transport/fabric/device_selection.h"
#include "stepwatch/transport.hpp"

namespace stepwatch::transport::ucx {
namespace {

// Segments are active messages, which need no buffer at their receiver. The rest is tagged: the
// first active message starts a handshake, and UCX 1.13 aborts if its sender has gone before the
// connection for the answer stands.
constexpr unsigned kSegmentId = 1;
constexpr ucp_tag_t kMessageTag = 1;
constexpr std::size_t kHeaderRoom = 256;
/// A forced close needs nothing from the peer, so this only guards against a fault in UCX.
constexpr std::chrono::seconds kCloseLimit{1};

ucp_request_param_t params_for(const Registration* registration) {
  ucp_request_param_t params{};
  params.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE;
  params.memory_type = UCS_MEMORY_TYPE_HOST;
  if (const auto* mapping = static_cast<const Mapping*>(registration)) {
    params.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    params.memory_type = mapping->type();
    params.memh = mapping->handle();
  }
  return params;
}

class UcxEndpoint final : public Endpoint {
 public:
  UcxEndpoint(ucp_worker_h worker, const std::string& address) : worker_(worker) {
    const ScopedLogCapture log_capture;
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                        UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.address = reinterpret_cast<const ucp_address_t*>(address.data());
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler = {[](void* self, ucp_ep_h, ucs_status_t status) {
                            static_cast<UcxEndpoint*>(self)->note(status);
                          },
                          this};
    const ucs_status_t status = ucp().ep_create(worker, &params, &endpoint_);
    if (status != UCS_OK) throw Error(Failure::kPeerLost, describe(status));
  }
  UcxEndpoint(const UcxEndpoint&) = delete;
  UcxEndpoint& operator=(const UcxEndpoint&) = delete;

  ~UcxEndpoint() override {  // NOLINT(bugprone-exception-escape): UCX is loaded.
    const ScopedLogCapture log_capture;
    ucp_request_param_t params{};
    params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    params.flags = UCP_EP_CLOSE_FLAG_FORCE;
    track(operations_.emplace_back(), ucp().ep_close_nbx(endpoint_, &params));
    const auto limit = std::chrono::steady_clock::now() + kCloseLimit;
    while (completed() < issued() && std::chrono::steady_clock::now() < limit) {
      ucp().worker_progress(worker_);
    }
    for (const Operation& operation : operations_) {
      if (operation.request != nullptr) ucp().request_free(operation.request);
    }
  }

  void send(std::string message) override {
    if (failure_) return;
    const ScopedLogCapture log_capture;
    Operation& operation = operations_.emplace_back();
    operation.message = std::move(message);
    const ucp_request_param_t params = params_for(nullptr);
    track(operation, ucp().tag_send_nbx(endpoint_, operation.message.data(),
                                        operation.message.size(), kMessageTag, &params));
  }

  void send(std::string header, const RegisteredSpan& segment) override {
    if (failure_) return;
    const ScopedLogCapture log_capture;
    Operation& operation = operations_.emplace_back();
    operation.message = std::move(header);
    ucp_request_param_t params = params_for(segment.registration);
    params.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    params.flags = UCP_AM_SEND_FLAG_EAGER;
    track(operation, ucp().am_send_nbx(endpoint_, kSegmentId, operation.message.data(),
                                       operation.message.size(), segment.bytes.data(),
                                       segment.bytes.size(), &params));
  }

  void get(const RegisteredSpan& into, std::uint64_t address, const std::string& key) override {
    move(ucp().get_nbx, into, address, key);
  }

  void put(const RegisteredSpan& from, std::uint64_t address, const std::string& key) override {
    move(ucp().put_nbx, from, address, key);
  }

  void flush() override {
    if (failure_) return;
    const ScopedLogCapture log_capture;
    const ucp_request_param_t params{};
    track(operations_.emplace_back(), ucp().ep_flush_nbx(endpoint_, &params));
  }

  std::uint64_t issued() const override { return completed_ + operations_.size(); }

  std::uint64_t completed() override {
    for (; !operations_.empty(); operations_.pop_front(), ++completed_) {
      void* request = operations_.front().request;
      if (request == nullptr) continue;
      const ucs_status_t status = ucp().request_check_status(request);
      if (status == UCS_INPROGRESS) break;
      note(status);
      ucp().request_free(request);
    }
    return completed_;
  }

  const std::optional<std::string>& failure() const override { return failure_; }

  Route route() const override {
    const std::string printout =
        printed_by([&](std::FILE* stream) { ucp().ep_print_info(endpoint_, stream); });
    // The lanes of shared memory reach only what UCX itself has allocated.
    Route route{devices_in(printout, " rma")};
    std::erase_if(route.devices,
                  [](auto& lane) { return is_any_of(family_of(lane), {"", "shm", "tcp"}); });
    route.is_one_sided = !route.devices.empty();
    if (!route.is_one_sided) route.devices = devices_in(printout, " am ");
    route.segment_bytes = kSharedSegmentBytes - kHeaderRoom;
    for (Device& device : route.devices) {
      // A lane's device ends in the number of its path.
      device.name = device.name.substr(0, device.name.rfind('.'));
      if (device.transport == "tcp") route.segment_bytes = kTcpSegmentBytes - kHeaderRoom;
    }
    route.is_one_sided |= process_environment("STEPWATCH_ONE_SIDED") == "1";
    return route;
  }

 private:
  /// What must stay until UCX is done with it.
  struct Operation {
    void* request = nullptr;
    std::string message;
    std::shared_ptr<ucp_rkey> key;
  };

  void note(ucs_status_t status) {
    if (status != UCS_OK && !failure_) failure_ = describe(status);
  }

  void track(Operation& operation, ucs_status_ptr_t result) {
    if (UCS_PTR_IS_PTR(result)) {
      operation.request = result;
    } else {
      note(UCS_PTR_STATUS(result));
    }
  }

  void move(auto function, const RegisteredSpan& local, std::uint64_t address,
            const std::string& key) {
    if (failure_) return;
    const ScopedLogCapture log_capture;
    Operation& operation = operations_.emplace_back();
    ucp_rkey_h unpacked = nullptr;
    note(ucp().ep_rkey_unpack(endpoint_, key.data(), &unpacked));
    if (failure_) return;
    operation.key = {unpacked, ucp().rkey_destroy};
    const ucp_request_param_t params = params_for(local.registration);
    track(operation,
          function(endpoint_, local.bytes.data(), local.bytes.size(), address, unpacked, &params));
  }

  ucp_worker_h worker_;
  ucp_ep_h endpoint_ = nullptr;
  std::deque<Operation> operations_;
  std::uint64_t completed_ = 0;
  std::optional<std::string> failure_;
};

class UcxPort final : public Port {
 public:
  explicit UcxPort(Context context) {
    const ScopedLogCapture log_capture;
    ucp_worker_params_t params{};
    params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    params.thread_mode = UCS_THREAD_MODE_SERIALIZED;
    ucp_worker_h worker = nullptr;
    check(ucp().worker_create(context.get(), &params, &worker), "open a port");
    worker_ = {worker, [context = std::move(context)](ucp_worker_h owned) {
                 const ScopedLogCapture closing;
                 ucp().worker_destroy(owned);
               }};

    ucp_am_handler_param_t handler{};
    handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                         UCP_AM_HANDLER_PARAM_FIELD_ARG;
    handler.id = kSegmentId;
    handler.cb = receive;
    handler.arg = this;
    check(ucp().worker_set_am_recv_handler(worker, &handler), "receive segments");
    check(ucp().worker_get_efd(worker, &events_), "wait for events");
  }

  UcxPort(const UcxPort&) = delete;
  UcxPort& operator=(const UcxPort&) = delete;

  ~UcxPort() override {  // NOLINT(bugprone-exception-escape): UCX is loaded.
    for (const Arrival& arrival : arrivals_) {
      if (UCS_PTR_IS_PTR(arrival.request)) ucp().request_free(arrival.request);
    }
  }

  std::string address() const override {
    const ScopedLogCapture log_capture;
    ucp_address_t* address = nullptr;
    std::size_t size = 0;
    check(ucp().worker_get_address(worker_.get(), &address, &size), "tell its address");
    std::string bytes(reinterpret_cast<const char*>(address), size);
    ucp().worker_release_address(worker_.get(), address);
    return bytes;
  }

  std::unique_ptr<Endpoint> connect(const std::string& address) override {
    return std::make_unique<UcxEndpoint>(worker_.get(), address);
  }

  bool progress() override {
    const ScopedLogCapture log_capture;
    return ucp().worker_progress(worker_.get()) != 0;
  }

  std::vector<std::string> take_messages() override {
    const ScopedLogCapture log_capture;
    ucp_tag_recv_info_t found{};
    while (auto* message =
               ucp().tag_probe_nb(worker_.get(), kMessageTag, ~ucp_tag_t{}, 1, &found)) {
      Arrival& arrival = arrivals_.emplace_back(Arrival{.bytes = std::string(found.length, 0)});
      const ucp_request_param_t params = params_for(nullptr);
      arrival.request = ucp().tag_msg_recv_nbx(worker_.get(), arrival.bytes.data(), found.length,
                                               message, &params);
    }
    std::vector<std::string> messages;
    for (; !arrivals_.empty(); arrivals_.pop_front()) {
      auto& [request, bytes] = arrivals_.front();
      const bool is_request = UCS_PTR_IS_PTR(request);
      const ucs_status_t status =
          is_request ? ucp().request_check_status(request) : UCS_PTR_STATUS(request);
      if (status == UCS_INPROGRESS) break;
      if (is_request) ucp().request_free(request);
      if (status == UCS_OK) messages.push_back(std::move(bytes));
    }
    return messages;
  }

  int arm() override {
    const ScopedLogCapture log_capture;
    // It refuses while sends wait for room, which with a stopped peer is for good.
    return ucp().worker_arm(worker_.get()) == UCS_OK ? events_ : -1;
  }

 private:
  struct Arrival {
    ucs_status_ptr_t request = nullptr;
    std::string bytes;
  };

  static ucs_status_t receive(void* self, const void* header, std::size_t header_size, void* data,
                              std::size_t size, const ucp_am_recv_param_t* params) {
    auto& port = *static_cast<UcxPort*>(self);
    if ((params->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0 && port.on_segment) {
      port.on_segment({static_cast<const char*>(header), header_size},
                      {static_cast<const std::byte*>(data), size});
    }
    return UCS_OK;
  }

  std::deque<Arrival> arrivals_;
  std::shared_ptr<ucp_worker> worker_;
  int events_ = -1;
};

}  // namespace

std::unique_ptr<Port> open_port(Context context) {
  return std::make_unique<UcxPort>(std::move(context));
}

}  // namespace stepwatch::transport::ucx
