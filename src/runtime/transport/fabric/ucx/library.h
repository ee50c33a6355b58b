#pragma once

#include <ucp/api/ucp.h>

#include <cstdio>
#include <functional>
#include <string>
#include <string_view>

namespace stepwatch::transport::ucx {

// clang-format off
#define STEPWATCH_UCP_FUNCTIONS(X) \
  X(am_send_nbx) X(cleanup) X(config_modify) X(config_read) X(config_release) \
  X(context_print_info) X(context_query) X(ep_close_nbx) X(ep_create) X(ep_flush_nbx) \
  X(ep_print_info) X(ep_rkey_unpack) X(get_nbx) X(get_version) X(init_version) X(mem_map) \
  X(mem_unmap) X(put_nbx) X(request_check_status) X(request_free) X(rkey_buffer_release) \
  X(rkey_destroy) X(rkey_pack) X(tag_msg_recv_nbx) X(tag_probe_nb) X(tag_send_nbx) X(worker_arm) \
  X(worker_create) X(worker_destroy) X(worker_get_address) X(worker_get_efd) X(worker_progress) \
  X(worker_release_address) X(worker_set_am_recv_handler)
// clang-format on

struct Library {
#define STEPWATCH_DECLARE(name) decltype(&ucp_##name) name = nullptr;  // NOLINT(*-parentheses)
  STEPWATCH_UCP_FUNCTIONS(STEPWATCH_DECLARE)
#undef STEPWATCH_DECLARE
  decltype(&ucs_status_string) status_string = nullptr;
  unsigned major = 0;
  unsigned minor = 0;
};

/// Loads UCX on first use, and for good. Throws if it is missing or too old.
const Library& ucp();

/// While one lives, what UCX would log as an error or warning on this thread is kept for
/// `describe`: a peer's death is for the caller to report, and UCX logs to standard output.
class ScopedLogCapture {
 public:
  ScopedLogCapture();
  ScopedLogCapture(const ScopedLogCapture&) = delete;
  ScopedLogCapture& operator=(const ScopedLogCapture&) = delete;
  ~ScopedLogCapture();
};

/// The status in words, with the first error that was kept.
std::string describe(ucs_status_t status);

/// Throws that UCX cannot do `what`, unless `status` is success.
void check(ucs_status_t status, std::string_view what);

/// What `print` writes. UCX 1.13 tells what it uses in no other way.
std::string printed_by(const std::function<void(std::FILE*)>& print);

}  // namespace stepwatch::transport::ucx
