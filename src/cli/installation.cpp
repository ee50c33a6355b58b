#include "cli/installation.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "output/console.h"

namespace stepwatch::cli {
namespace {

namespace fs = std::filesystem;

Path find_installed(const Path& name) {
  std::error_code ignored;
  const Path folder = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  for (const char* place : {".", STEPWATCH_LIBRARY_FROM_EXECUTABLE, "../lib", "../lib64"}) {
    Path path = (folder / place / name).lexically_normal();
    if (fs::exists(path, ignored)) return path;
  }
  return {};
}

}  // namespace

Path find_recorder() { return find_installed("libstepwatch.so"); }

Path find_python_hook() {
  return find_installed("stepwatch-python/sitecustomize.py").parent_path();
}

std::string find_python() {
  std::error_code ignored;
  const Path beside = fs::read_symlink("/proc/self/exe", ignored).replace_filename("python3");
  return ::access(beside.c_str(), X_OK) == 0 ? beside.string() : "python3";
}

engine::ExitStatus become(std::vector<std::string> command) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  ::execvp(command.front().c_str(), arguments.data());
  const int error = errno;
  print_error(Error(command.front(), std::generic_category().message(error)).what());
  return error == ENOENT ? engine::ExitStatus::kNotFound : engine::ExitStatus::kCannotExecute;
}

}  // namespace stepwatch::cli
