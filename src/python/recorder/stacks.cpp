// Python's stack, taken without its lock.
//
// faulthandler's signal handler can print the stacks at any time, but may crash if they change
// meanwhile. So it is called in a copy of the process, in which nothing else runs. The copy is a
// raw clone: it runs no fork handlers, and the job gets no SIGCHLD and cannot wait for it.

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <string_view>

#include "python/recorder/arguments.h"
#include "python/recorder/functions.h"

namespace stepwatch::python {
namespace {

constinit sighandler_t print_stacks = nullptr;
constinit int its_signal = 0;

[[noreturn]] void print_and_exit(int descriptor) {
  constexpr unsigned kMostSeconds = 2;
  struct sigaction leave = {};
  leave.sa_handler = ::_exit;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGALRM}) {
    ::sigaction(signal, &leave, nullptr);
    sigaddset(&leave.sa_mask, signal);
  }
  ::pthread_sigmask(SIG_UNBLOCK, &leave.sa_mask, nullptr);
  ::alarm(kMostSeconds);
  if (::dup2(descriptor, STDERR_FILENO) >= 0) print_stacks(its_signal);
  ::_exit(0);
}

/// The main thread comes last, with at most 100 frames.
void note_main_thread(int descriptor) {
  std::array<char, std::size_t{32} << 10> buffer = {};
  const off_t from = std::max<off_t>(0, ::lseek(descriptor, 0, SEEK_END) - std::ssize(buffer));
  const ssize_t length = ::pread(descriptor, buffer.data(), buffer.size(), from);
  const std::string_view text(buffer.data(), std::max<ssize_t>(length, 0));
  const std::size_t start = text.rfind("(most recent call first):");
  // With too many threads, it leaves out the rest.
  if (start == std::string_view::npos || text.ends_with("\n...\n")) return;
  stepwatch_note(STEPWATCH_STACK, &text[start], text.size() - start);
}

void note_stack() {
  const int descriptor = ::memfd_create("stepwatch-stack", MFD_CLOEXEC);
  if (descriptor < 0) return;
  const auto copy = static_cast<pid_t>(::syscall(SYS_clone, 0, nullptr, nullptr, nullptr, nullptr));
  if (copy == 0) print_and_exit(descriptor);
  if (copy > 0 && ::waitpid(copy, nullptr, __WALL) == copy) note_main_thread(descriptor);
  ::close(descriptor);
}

/// Takes `faulthandler.register`, and has it set its handler for a moment on an unused signal.
PyObject* watch_stacks(PyObject* /*module*/, PyObject* set_handler) {
  for (int signal = SIGRTMAX - 1; signal > SIGRTMIN && print_stacks == nullptr; --signal) {
    struct sigaction before = {};
    if (::sigaction(signal, nullptr, &before) != 0 || before.sa_handler != SIG_DFL) continue;
    if (!Owned(PyObject_CallFunction(set_handler, "ii", signal, STDERR_FILENO))) return nullptr;
    struct sigaction set = {};
    ::sigaction(signal, &before, &set);
    if (set.sa_handler == SIG_DFL) continue;
    its_signal = signal;
    print_stacks = set.sa_handler;
    stepwatch_on_standstill(note_stack);
  }
  Py_RETURN_NONE;
}

PyObject* note_exception(PyObject* /*module*/, PyObject* given) {
  Text text;
  if (!text.read(given)) return nullptr;
  stepwatch_note(STEPWATCH_EXCEPTION, text.view.data(), text.view.size());
  Py_RETURN_NONE;
}

PyObject* note_failed_wait(PyObject* /*module*/, PyObject* /*unused*/) {
  stepwatch_note(STEPWATCH_FAILED_WAIT, nullptr, 0);
  Py_RETURN_NONE;
}

}  // namespace

PyMethodDef* stack_functions() {
  static std::array list = {PyMethodDef{"watch_stacks", watch_stacks, METH_O, nullptr},
                            PyMethodDef{"note_exception", note_exception, METH_O, nullptr},
                            PyMethodDef{"note_failed_wait", note_failed_wait, METH_NOARGS, nullptr},
                            PyMethodDef{}};
  return list.data();
}

}  // namespace stepwatch::python
