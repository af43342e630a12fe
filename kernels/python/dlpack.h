// The parts of the DLPack 1.x binary interface that reading an array needs. The layouts are the standard's.
#pragma once

#include <cstdint>

namespace kinelens::dlpack {

enum DeviceType : int32_t { kCpu = 1, kCuda = 2, kCudaPinned = 3, kCudaManaged = 13 };
enum TypeCode : uint8_t { kInt = 0, kUnsigned = 1, kFloat = 2, kBrainFloat = 4, kComplex = 5, kBool = 6 };

// A "dltensor" capsule points to a structure that begins with this.
struct Tensor {
  void* data;
  int32_t device_type, device_index;
  int32_t dimensions;
  uint8_t type_code, type_bits;
  uint16_t type_lanes;
  const int64_t* shape;
  const int64_t* strides;  // null for row-major order
  uint64_t byte_offset;
};

// The table in a type's __dlpack_c_exchange_api__ capsule. Its functions return 0, or set a Python error.
struct ExchangeTable {
  uint32_t major_version, minor_version;
  const void* older_table;
  const void* owning_conversions[3];
  int (*borrow)(void* object, Tensor* tensor);  // may be null
  int (*current_stream)(int32_t device_type, int32_t device_index, void** stream);
};

}  // namespace kinelens::dlpack
