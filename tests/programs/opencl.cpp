// Launches a kernel inside a range with a stream, and prints how long the device itself says it
// took. The queue is held until the range has ended, so a recorder that waited for it would never
// return.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstdio>
#include <cstdlib>
#include <stepwatch/stepwatch.hpp>

namespace {

cl_int error = CL_SUCCESS;

template <class Result>
Result checked(Result result) {
  if constexpr (std::is_same_v<Result, cl_int>) error = result;
  if (error == CL_SUCCESS) return result;
  static_cast<void>(std::fprintf(stderr, "OpenCL error %d\n", error));
  std::exit(1);
}

cl_ulong time_of(cl_event event, cl_profiling_info which) {
  cl_ulong time = 0;
  checked(clGetEventProfilingInfo(event, which, sizeof time, &time, nullptr));
  return time;
}

}  // namespace

int main() {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  checked(clGetPlatformIDs(1, &platform, nullptr));
  checked(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
  cl_context context = checked(clCreateContext(nullptr, 1, &device, nullptr, nullptr, &error));
  cl_command_queue queue =
      checked(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &error));
  cl_command_queue untimed = checked(clCreateCommandQueue(context, device, 0, &error));
  const char* source =
      "kernel void spin(global float* x) {"
      "  for (int i = 0; i < 100000000; ++i) x[0] = x[0] * 0.5f + 1.0f;"
      "}";
  cl_program program = checked(clCreateProgramWithSource(context, 1, &source, nullptr, &error));
  checked(clBuildProgram(program, 0, nullptr, "", nullptr, nullptr));
  cl_kernel kernel = checked(clCreateKernel(program, "spin", &error));
  cl_mem buffer = checked(clCreateBuffer(context, CL_MEM_READ_WRITE, 4, nullptr, &error));
  checked(clSetKernelArg(kernel, 0, sizeof(cl_mem), static_cast<void*>(&buffer)));
  // The first launch compiles.
  checked(clEnqueueTask(queue, kernel, 0, nullptr, nullptr));
  checked(clFinish(queue));

  cl_event gate = checked(clCreateUserEvent(context, &error));
  checked(clEnqueueBarrierWithWaitList(queue, 1, &gate, nullptr));
  cl_event launch = nullptr;
  {
    STEPWATCH_RANGE("launch", {}, stepwatch::Stream::opencl(queue));
    checked(clEnqueueTask(queue, kernel, 0, nullptr, &launch));
  }
  checked(clSetUserEventStatus(gate, CL_COMPLETE));
  checked(clFinish(queue));
  std::printf("%llu\n",
              static_cast<unsigned long long>(time_of(launch, CL_PROFILING_COMMAND_END) -
                                              time_of(launch, CL_PROFILING_COMMAND_START)));
  {
    STEPWATCH_RANGE("without profiling", {}, stepwatch::Stream::opencl(untimed));
  }
  checked(clFinish(untimed));

  // A device that hangs does not hold up the exit.
  cl_event never = checked(clCreateUserEvent(context, &error));
  checked(clEnqueueBarrierWithWaitList(queue, 1, &never, nullptr));
  STEPWATCH_RANGE("hung", {}, stepwatch::Stream::opencl(queue));
}
