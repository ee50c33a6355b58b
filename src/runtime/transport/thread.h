#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

namespace stepwatch::transport {

/// A thread that takes none of the host's signals, except for faults of its own.
std::thread start_thread(const char* name, auto work) {
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int fault : {SIGBUS, SIGSEGV, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  return std::thread([=, work = std::move(work)] {
    pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
    pthread_setname_np(pthread_self(), name);
    work();
  });
}

}  // namespace stepwatch::transport
