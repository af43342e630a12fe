#include <stdexcept>

#include "cuda/device.cuh"

namespace kinelens::cuda {

const char* architectures() { return KL_ARCHITECTURES; }

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // clears it, so that it is not blamed on the next call
  std::string message = std::string("CUDA failed: ") + cudaGetErrorString(status);
  if (status == cudaErrorNoKernelImageForDevice) {
    message += ". kinelens was built for " KL_ARCHITECTURES ": reinstall it with CUDAARCHS=native";
  } else if (status == cudaErrorInsufficientDriver) {
    message += ". Update the driver, or reinstall kinelens with a CUDA toolkit no newer than the driver";
  }
  throw std::runtime_error(message);
}

Queue::Queue(Context& context, Device device) : context_(context) {
  int current = 0;
  check(cudaGetDevice(&current));
  if (current == device.index) return;
  check(cudaSetDevice(device.index));
  device_to_restore_ = current;
}

Queue::~Queue() {
  if (device_to_restore_ >= 0) cudaSetDevice(device_to_restore_);
}

void Queue::download(void* to, const void* from, size_t bytes) const {
  const auto handle = static_cast<cudaStream_t>(stream());
  cudaStreamCaptureStatus capture;
  check(cudaStreamIsCapturing(handle, &capture));
  if (capture != cudaStreamCaptureStatusNone) {
    throw std::invalid_argument(
        "padded must be True while a CUDA graph is captured, since the host cannot wait");
  }
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, handle));
  check(cudaStreamSynchronize(handle));
}

}  // namespace kinelens::cuda
