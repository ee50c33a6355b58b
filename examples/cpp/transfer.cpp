// One worker reads another's memory. In a job they are in different processes, and the descriptor
// travels by whatever the job already has, such as its store or MPI.

#include <chrono>
#include <iostream>
#include <span>
#include <stepwatch/transport.hpp>
#include <vector>

int main() try {
  using namespace std::chrono_literals;
  using namespace stepwatch::transport;

  const std::vector<float> weights(1'000'000, 0.5F);
  Worker donor;
  const Region offered = donor.register_memory(std::as_bytes(std::span(weights)));
  const std::string descriptor = offered.descriptor();

  std::vector<float> copy(weights.size());
  Worker reader;
  const Region into = reader.register_memory(std::as_writable_bytes(std::span(copy)));
  const Transfer transfer = reader.read(descriptor, into, Verify::kYes);
  Worker::wait({&transfer, 1}, 5s);

  std::cout << "read " << copy.size() << " weights over "
            << reader.connection(descriptor, 5s).transport
            << (copy == weights ? ", intact\n" : ", damaged\n");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
