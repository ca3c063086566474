// The few functions of NVIDIA's driver that the launcher calls and the stand-in provides, as cuda.h declares them but
// for the names of types. So neither needs a CUDA toolkit. Each gives 0 or an error's number.
#pragma once

enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };  // CUdevice_attribute

#pragma GCC visibility push(default)
extern "C" {
int cuDeviceGet(int* device, int ordinal);
int cuDeviceGetAttribute(int* value, int attribute, int device);
int cuDevicePrimaryCtxRetain(void** context, int device);
int cuCtxSetCurrent(void* context);
int cuModuleLoad(void** module, const char* path);
int cuModuleGetFunction(void** function, void* module, const char* name);
int cuLaunchKernel(void* function, unsigned gridX, unsigned gridY, unsigned gridZ, unsigned blockX, unsigned blockY,
                   unsigned blockZ, unsigned sharedBytes, void* stream, void** parameters, void** extra);
int cuGetErrorString(int error, const char** text);
}
#pragma GCC visibility pop
