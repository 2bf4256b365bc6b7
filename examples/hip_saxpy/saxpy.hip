#include <hip/hip_runtime.h>

#define TRY(call) \
    if (hipError_t status = (call)) return hipGetErrorName(status)

namespace {

constexpr unsigned kThreads = 256;

struct DeviceArray {
    float *data = nullptr;
    ~DeviceArray() {
        if (data) (void)hipFree(data);
    }
};

}  // namespace

__global__ void saxpy_kernel(float a, const float *x, float *y, size_t count) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count) y[i] += a * x[i];
}

// Adds a * x to y. Returns null, or the name of HIP's error.
extern "C" const char *saxpy(float a, const float *x, float *y, size_t count) {
    if (!count) return nullptr;
    size_t size = count * sizeof(float);
    int devices = 0;
    TRY(hipGetDeviceCount(&devices));
    DeviceArray device_x, device_y;
    TRY(hipMalloc(&device_x.data, size));
    TRY(hipMalloc(&device_y.data, size));
    TRY(hipMemcpy(device_x.data, x, size, hipMemcpyHostToDevice));
    TRY(hipMemcpy(device_y.data, y, size, hipMemcpyHostToDevice));
    saxpy_kernel<<<(count + kThreads - 1) / kThreads, kThreads>>>(a, device_x.data, device_y.data, count);
    TRY(hipGetLastError());
    TRY(hipMemcpy(y, device_y.data, size, hipMemcpyDeviceToHost));
    return nullptr;
}
