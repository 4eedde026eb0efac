// The calls of libcuda.so.1 that ListLocalGpus makes, for a machine that a test describes.

#include <array>
#include <cstddef>
#include <cstdio>

namespace {

struct Card {
  const char* name;
  size_t total_bytes;
  int compute_major;
  int compute_minor;
  int bus;
};

constexpr std::array<Card, 2> kCards = {{
    {"NVIDIA H200", 150'109'880'320, 9, 0, 0x41},
    {"NVIDIA GeForce RTX 4090", 25'250'627'584, 8, 9, 0x01},
}};

}  // namespace

extern "C" {

int blockfit_init_result = 0;

int cuInit(unsigned /*flags*/) { return blockfit_init_result; }

int cuGetErrorString(int /*result*/, const char** text) {
  *text = "system has unsupported display driver / cuda driver combination";
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = kCards.size();
  return 0;
}

int cuDeviceGet(int* device, int index) {
  *device = index;
  return 0;
}

int cuDeviceGetName(char* name, int size, int device) {
  return std::snprintf(name, size, "%s", kCards[device].name) > 0 ? 0 : 1;
}

int cuDeviceTotalMem_v2(size_t* bytes, int device) {
  *bytes = kCards[device].total_bytes;
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  const Card& card = kCards[device];
  *value = 0;
  if (attribute == 33) *value = card.bus;
  if (attribute == 75) *value = card.compute_major;
  if (attribute == 76) *value = card.compute_minor;
  return 0;
}

}  // extern "C"
