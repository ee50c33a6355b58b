#include <exception>
#include <iostream>

#include "cli/parser.h"

int main(int argc, char** argv) {
  try {
    return static_cast<int>(stepwatch::cli::run(argc, argv));
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return static_cast<int>(stepwatch::engine::ExitStatus::kNothingUsable);
  }
}
