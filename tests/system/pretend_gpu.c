/* Enough of CUDA for onnxruntime to load its provider and place a graph. No kernel computes anything. */

#include <driver_types.h>
#include <stdlib.h>

#define MEMORY (16UL << 30)

/* placement.py makes each function that is not defined here another name for one of these three. */
int succeed(void) { return 0; }
const char *describe(void) { return "pretend"; }
int create(void **handle) { return !(*handle = calloc(1, 64)); }

static int give(int *place, int value) { return *place = value, 0; }

int cudaGetDeviceCount(int *count) { return give(count, 1); }
int cudaGetDevice(int *number) { return give(number, 0); }
int cudaDriverGetVersion(int *version) { return give(version, 13000); }
int cudaRuntimeGetVersion(int *version) { return give(version, 13000); }
int cudaStreamIsCapturing(void *stream, int *status) { return give(status, 0); }
size_t cudnnGetVersion(void) { return 92400; }
void *__cudaRegisterFatBinary(void) { return calloc(1, 64); }

int cudaMalloc(void **block, size_t size) { return !(*block = calloc(1, size + 1)); }
int cudaMallocHost(void **block, size_t size) { return cudaMalloc(block, size); }
int cudaHostAlloc(void **block, size_t size) { return cudaMalloc(block, size); }
int cudaMemGetInfo(size_t *available, size_t *total) { return *available = *total = MEMORY, 0; }

int cudaGetDeviceProperties(struct cudaDeviceProp *gpu) {
  *gpu = (struct cudaDeviceProp){
      .major = 8, .warpSize = 32, .maxThreadsPerBlock = 1024, .multiProcessorCount = 64, .totalGlobalMem = MEMORY};
  return 0;
}

int cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return give(value, 8);
    case cudaDevAttrComputeCapabilityMinor: return give(value, 0);
    case cudaDevAttrWarpSize: return give(value, 32);
    default: return give(value, 1024);
  }
}
