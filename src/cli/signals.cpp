#include "cli/signals.h"

#include <csignal>
#include <initializer_list>

#include "base/pending_output.h"

namespace stepwatch::cli {
namespace {

StopFlag should_stop = false;
std::atomic<int> received = 0;

/// The handler is gone once it has run, so a second signal ends the process at once.
void on_signal(int signal) {
  received = signal;
  should_stop = true;
  if (!PendingOutput::exists()) static_cast<void>(std::raise(signal));
}

}  // namespace

TidyExit::TidyExit() : work_(&should_stop) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action = {};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    action.sa_handler = on_signal;
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(signal, &action, nullptr);
  }
  // A limit on the size of files then fails the write, like a full disk.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
}

TidyExit::~TidyExit() {
  if (received != 0) static_cast<void>(std::raise(received));
}

}  // namespace stepwatch::cli
