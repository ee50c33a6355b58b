// What the hooks in stepwatch/torch/_phases.py call. Between two steps the caches are cold, and a
// call of a Python function takes about a microsecond, so the hooks do no more than call in here.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <utility>

#include "python/recorder/arguments.h"
#include "python/recorder/exceptions.h"
#include "python/recorder/functions.h"
#include "python/recorder/training_steps.h"

namespace stepwatch::python {
namespace {

/// As in _phases.py.
enum class Event : std::uint8_t { kData, kForward, kBackward, kUpdate, kClearing };
constexpr std::array<std::string_view, 4> kPhases = {"data", "forward", "backward", "optimizer"};

/// A function of the Python half, which guards itself against errors. It may be unset.
class Hook {
 public:
  void set(PyObject* function) {
    Py_XSETREF(function_, is_given(function) ? Py_NewRef(function) : nullptr);
  }
  explicit operator bool() const { return function_ != nullptr; }

  /// Null if unset, or after an exception such as KeyboardInterrupt, which then stays raised.
  Owned operator()(PyObject* argument = nullptr) const {
    if (function_ == nullptr || PyErr_Occurred() != nullptr) return nullptr;
    const Owned held(Py_NewRef(function_));
    return Owned(PyObject_CallFunctionObjArgs(held.get(), argument, nullptr));
  }

 private:
  PyObject* function_ = nullptr;
};

/// PyTorch's allocator for the CPU keeps no figures, so the resident size stands in for them.
void note_resident_size() {
  static const stepwatch_domain domain = stepwatch_domain_create("resident");
  static const auto page_bytes = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  static std::pair<pid_t, int> file;
  if (file.first != ::getpid())
    file = {::getpid(), ::open("/proc/self/statm", O_RDONLY | O_CLOEXEC)};
  std::array<char, 64> text{};
  if (::pread(file.second, text.data(), text.size() - 1, 0) <= 0) return;
  const std::string_view sizes = text.data();
  const std::uint64_t pages = std::strtoull(&text[sizes.find(' ') + 1], nullptr, 10);
  stepwatch_memory_usage(domain, STEPWATCH_HOST, pages * page_bytes, 0, 0);
}

/// What the process is doing. One loop trains at a time, whichever threads it uses.
class Loop {
 public:
  // Set from Python. `look_around` is told whether the step had a forward pass, and answers
  // whether it wants to be called at the next step too. The last two need an accelerator.
  Hook live_optimizers;
  Hook look_around;
  Hook current_stream;
  Hook note_memory;

  /// Returns whether `end` has to follow. It does not for what is part of another phase, such as
  /// modules that a backward pass runs again, or an optimizer that another wraps.
  bool begin(Event event, TrainingSteps::Owner owner) {
    switch (event) {
      case Event::kData:
        if (std::exchange(is_fetching_, true)) return false;
        steps_.before_data();
        break;
      case Event::kForward:
      case Event::kBackward:
        if (std::exchange(is_in_pass_, true)) return false;
        steps_.before_pass();
        has_seen_forward_ |= event == Event::kForward;
        break;
      case Event::kUpdate:
        if (is_in_pass_ || updater_ != 0) return false;
        updater_ = owner;
        steps_.before_update(owner);
        break;
      case Event::kClearing:
        // An optimizer's closure clears gradients for each of its trials.
        if (updater_ == 0 && !is_in_pass_) steps_.before_clearing(owner);
        return false;
    }
    start_range(event);
    HeldException::raise();
    if (PyErr_Occurred() != nullptr) end(event, 0);
    return true;
  }

  /// `owner` is 0 for an update that failed, and a backward pass that left no gradients.
  void end(Event event, TrainingSteps::Owner owner) {
    if (event == Event::kUpdate && owner != 0 && updater_ != owner)
      return steps_.after_update(owner);
    if (event == Event::kBackward) stepwatch_range_end(std::exchange(wait_, 0));
    end_range(event);
    HeldException::raise();
    if (event == Event::kData) is_fetching_ = false;
    if (event == Event::kForward || event == Event::kBackward) is_in_pass_ = false;
    if (event == Event::kUpdate) updater_ = 0;
    if (event == Event::kBackward && owner != 0) steps_.after_backward();
    if (event == Event::kUpdate && owner != 0) steps_.after_update(owner);
  }

  /// The backward pass has run its last operator. stepwatch/torch/_reduction.py says more.
  void begin_wait(bool is_on_device) {
    // Time on a stream cannot be taken out of a range afterwards, so there the pass ends here.
    if (is_on_device) end_range(Event::kBackward);
    const std::string_view name = "gradient reduction";
    wait_ = stepwatch_collective_start(name.data(), name.size(),
                                       is_on_device && stream_.driver != 0 ? &stream_ : nullptr);
    HeldException::raise();
  }

  bool is_in_pass() const { return is_in_pass_; }
  void finish() { steps_.finish(); }
  void forget() {
    steps_.forget();
    is_fetching_ = is_in_pass_ = false;
    updater_ = 0;
    steps_until_look_ = 0;
  }

 private:
  void start_range(Event event) {
    stepwatch_stream stream = {0, nullptr};
    const Owned current = stepwatch_is_active() != 0 ? current_stream() : nullptr;
    if (is_given(current.get())) read_stream(current.get(), stream);
    if (event == Event::kBackward) stream_ = stream;
    const std::string_view name = kPhases[static_cast<std::size_t>(event)];
    ranges_[static_cast<std::size_t>(event)] = stepwatch_range_start_in(
        STEPWATCH_DEFAULT_DOMAIN, name.data(), name.size(), stream.driver != 0 ? &stream : nullptr);
  }

  void end_range(Event event) {
    stepwatch_range_end(std::exchange(ranges_[static_cast<std::size_t>(event)], 0));
  }

  void pass_boundary(std::uint64_t ticks, int boundary) {
    constexpr int kStepsBetweenLooks = 64;
    const bool had_forward = std::exchange(has_seen_forward_, false);
    if (boundary == STEPWATCH_NEXT_STEP && (--steps_until_look_ <= 0 || !had_forward)) {
      const bool is_settled = look_around(had_forward ? Py_True : Py_False).get() != Py_True;
      steps_until_look_ = is_settled ? kStepsBetweenLooks : 0;
    }
    if (!has_own_steps()) stepwatch_step_at(ticks, boundary);
  }

  std::vector<TrainingSteps::Owner> list_optimizers() const {
    const Owned ids = live_optimizers();
    std::vector<TrainingSteps::Owner> owners;
    for (Py_ssize_t i = 0; is_given(ids.get()) && i < PyList_Size(ids.get()); ++i) {
      owners.push_back(PyLong_AsUnsignedLongMask(PyList_GET_ITEM(ids.get(), i)));
    }
    return owners;
  }

  void complete() const {
    if (stepwatch_is_active() == 0) return;
    if (!note_memory) return note_resident_size();
    note_memory();
  }

  TrainingSteps steps_{
      {[this] { return list_optimizers(); },
       [this](std::uint64_t ticks, int boundary) { pass_boundary(ticks, boundary); },
       [this] { complete(); }}};
  bool is_fetching_ = false;
  bool is_in_pass_ = false;
  bool has_seen_forward_ = false;
  TrainingSteps::Owner updater_ = 0;
  int steps_until_look_ = 0;
  std::array<std::uint64_t, kPhases.size()> ranges_ = {};
  std::uint64_t wait_ = 0;
  stepwatch_stream stream_ = {0, nullptr};  // Of the backward pass.
};

Loop& loop() {
  static auto* const instance = new Loop;
  return *instance;
}

PyObject* result(PyObject* value) {
  return PyErr_Occurred() != nullptr ? nullptr : Py_NewRef(value);
}

/// Takes an Event and, optionally, an object that is known by its identity.
template <bool IsBeginning>
PyObject* tell(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  const long number = count > 0 ? PyLong_AsLong(arguments[0]) : -1;
  if (number < 0 || number > static_cast<long>(IsBeginning ? Event::kClearing : Event::kUpdate)) {
    PyErr_SetString(PyExc_ValueError, "no such event");
    return nullptr;
  }
  const auto event = static_cast<Event>(number);
  const auto owner = reinterpret_cast<TrainingSteps::Owner>(
      count > 1 && is_given(arguments[1]) ? arguments[1] : nullptr);
  if constexpr (IsBeginning) return result(loop().begin(event, owner) ? Py_True : Py_False);
  loop().end(event, owner);
  return result(Py_None);
}

template <Hook Loop::* First, Hook Loop::* Second>
PyObject* set_hooks(PyObject* /*module*/, PyObject* arguments) {
  PyObject* first = nullptr;
  PyObject* second = nullptr;
  if (PyArg_ParseTuple(arguments, "OO", &first, &second) == 0) return nullptr;
  (loop().*First).set(first);
  (loop().*Second).set(second);
  Py_RETURN_NONE;
}

template <void (Loop::*Method)()>
PyObject* call(PyObject* /*module*/, PyObject* /*unused*/) {
  (loop().*Method)();
  return result(Py_None);
}

template <bool IsOnDevice>
PyObject* begin_wait(PyObject* /*module*/, PyObject* /*unused*/) {
  loop().begin_wait(IsOnDevice);
  return result(Py_None);
}

PyObject* is_in_pass(PyObject* /*module*/, PyObject* /*unused*/) {
  return PyBool_FromLong(loop().is_in_pass() ? 1 : 0);
}

}  // namespace

PyMethodDef* loop_functions() {
  static std::array list = {
      PyMethodDef{"watch_loop", set_hooks<&Loop::live_optimizers, &Loop::look_around>, METH_VARARGS,
                  nullptr},
      PyMethodDef{"use_accelerator", set_hooks<&Loop::current_stream, &Loop::note_memory>,
                  METH_VARARGS, nullptr},
      PyMethodDef{"begin_phase", as_method(tell<true>), METH_FASTCALL, nullptr},
      PyMethodDef{"end_phase", as_method(tell<false>), METH_FASTCALL, nullptr},
      PyMethodDef{"begin_host_wait", begin_wait<false>, METH_NOARGS, nullptr},
      PyMethodDef{"begin_device_wait", begin_wait<true>, METH_NOARGS, nullptr},
      PyMethodDef{"is_in_pass", is_in_pass, METH_NOARGS, nullptr},
      PyMethodDef{"finish_loop", call<&Loop::finish>, METH_NOARGS, nullptr},
      PyMethodDef{"forget_loop", call<&Loop::forget>, METH_NOARGS, nullptr},
      PyMethodDef{}};
  return list.data();
}

}  // namespace stepwatch::python
