/* Enough of CUDA and cuDNN for onnxruntime's provider to place a graph and to run it. No kernel computes anything.

The counters can be read through ctypes. LIMIT_MB sets the GPU's memory, and RUN_MS how long a run takes. */

#include <driver_types.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vector_types.h>

#define MEMORY (16UL << 30)

long allocated, launches, bad_launches, plans_on_tensor_cores, plans_off_tensor_cores;

/* placement.py makes each function that is not defined here another name for one of these three. */
int succeed(void) { return 0; }
const char *describe(void) { return "pretend"; }
int create(void **handle) { return !(*handle = calloc(1, 64)); }

static int give(int *place, int value) { return *place = value, 0; }

static long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }

int cudaGetDeviceCount(int *count) { return give(count, 1); }
int cudaGetDevice(int *number) { return give(number, 0); }
int cudaDriverGetVersion(int *version) { return give(version, 13000); }
int cudaRuntimeGetVersion(int *version) { return give(version, 13000); }
int cudaStreamIsCapturing(void *stream, int *status) { return give(status, 0); }
int cudaStreamSynchronize(void *stream) { return usleep(1000 * setting("RUN_MS", 0)), 0; }
size_t cudnnGetVersion(void) { return 92400; }
size_t cudnnGetCudartVersion(void) { return 13000; }
void *__cudaRegisterFatBinary(void) { return calloc(1, 64); }

/* Memory. A page costs nothing until it is written, and no kernel writes. */

int cudaMallocHost(void **block, size_t size) {
  *block = mmap(0, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return *block == MAP_FAILED;
}

int cudaHostAlloc(void **block, size_t size) { return cudaMallocHost(block, size); }

int cudaMalloc(void **block, size_t size) {
  if (allocated + size > (size_t)setting("LIMIT_MB", 1 << 20) << 20) return cudaErrorMemoryAllocation;
  __sync_fetch_and_add(&allocated, size);
  return cudaMallocHost(block, size);
}

int cudaMemGetInfo(size_t *available, size_t *total) { return *available = *total = MEMORY, 0; }

/* The device, and its limits on a launch. */

int cudaGetDeviceProperties(struct cudaDeviceProp *gpu) {
  *gpu = (struct cudaDeviceProp){
      .major = 8,
      .warpSize = 32,
      .multiProcessorCount = 64,
      .maxThreadsPerBlock = 1024,
      .maxThreadsPerMultiProcessor = 1024,
      .maxThreadsDim = {1024, 1024, 64},
      .maxGridSize = {INT32_MAX, 65535, 65535},
      .sharedMemPerBlock = 49152,
      .sharedMemPerBlockOptin = 65536,
      .totalGlobalMem = MEMORY,
  };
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

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void *stream) {
  unsigned threads = block.x * block.y * block.z;
  int is_empty = !grid.x || !grid.y || !grid.z || !threads;
  int is_too_large = grid.y > 65535 || grid.z > 65535 || threads > 1024 || block.z > 64;
  __sync_fetch_and_add(&launches, 1);
  __sync_fetch_and_add(&bad_launches, is_empty || is_too_large);
  return 0;
}

/* cuDNN. Its heuristics offer two engines for a convolution, of which the first uses tensor cores. */

enum { HEURISTIC_RESULTS = 202, ENGINE_OF_CONFIG = 300, CONFIG_OF_PLAN = 401, NUMERICAL_NOTE = 1303 };
enum { TYPE_INT64 = 3, TYPE_INT32 = 23 };
enum { TENSOR_CORE_ENGINE = 1, NOTE_TENSOR_CORE = 0 };

int cudnnGetReductionWorkspaceSize(void *handle, void *reduce, void *a, void *c, size_t *size) { return *size = 0; }
int cudnnGetReductionIndicesSize(void *handle, void *reduce, void *a, void *c, size_t *size) { return *size = 0; }
int cudnnBackendCreateDescriptor(int type, void **descriptor) { return create(descriptor); }

int cudnnBackendSetAttribute(int *descriptor, int name, int type, int64_t count, int **values) {
  if (name == CONFIG_OF_PLAN) **values == TENSOR_CORE_ENGINE ? plans_on_tensor_cores++ : plans_off_tensor_cores++;
  return 0;
}

int cudnnBackendGetAttribute(int *descriptor, int name, int type, int64_t room, int64_t *count, void *values) {
  int64_t found = 1;
  int writes = values && room;
  if (name == HEURISTIC_RESULTS) {
    found = 2;
    for (int at = 0; writes && at < room && at < found; at++) *((int **)values)[at] = at + 1;
  } else if (name == ENGINE_OF_CONFIG) {
    if (writes) **(int **)values = *descriptor;
  } else if (name == NUMERICAL_NOTE) {
    found = *descriptor == TENSOR_CORE_ENGINE;
    if (writes && found) *(int *)values = NOTE_TENSOR_CORE;
  } else if (type == TYPE_INT32) {
    if (writes) *(int *)values = 0;
  } else if (type == TYPE_INT64) {
    if (writes) *(int64_t *)values = 0;
  } else {
    found = 0;
  }
  if (count) *count = found;
  return 0;
}
