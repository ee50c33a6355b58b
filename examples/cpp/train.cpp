// A pretend training loop with annotations. It records under `stepwatch run`, or into the folder
// on its command line.
//
//   cmake -S examples/cpp -B build/example -DCMAKE_PREFIX_PATH=$PWD/.venv
//   cmake --build build/example
//   stepwatch run -o runs/cpp -- build/example/train

#include <chrono>
#include <stepwatch/stepwatch.hpp>
#include <thread>

namespace {

using namespace std::chrono_literals;

void forward() {
  STEPWATCH_FUNCTION();
  STEPWATCH_DOMAIN(model, "model");
  for (int layer = 0; layer < 4; ++layer) {
    STEPWATCH_RANGE("attention", model);
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1) stepwatch_start(argv[1], nullptr);
  for (int step = 0; step < 10; ++step) {
    STEPWATCH_STEP();
    // This range ends on the thread that does the work.
    std::thread prefetch([range = stepwatch::UniqueRange("prefetch")]() mutable {
      std::this_thread::sleep_for(2ms);
      range.end();
    });
    forward();
    prefetch.join();
  }
  STEPWATCH_MARK("checkpoint");
}
