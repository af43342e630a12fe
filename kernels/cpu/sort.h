// A stable sort of indices by integer keys.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace kinelens::cpu {

class IndexSorter {
 public:
  // Reorders `indices` by rising key_of(index).
  template <class KeyOf>
  void sort(std::vector<int32_t>& indices, KeyOf key_of) {
    const size_t count = indices.size();
    if (items_.size() < 2 * count) items_.resize(2 * count);
    for (size_t i = 0; i < count; ++i) items_[i] = {uint64_t(key_of(indices[i])), indices[i]};
    sort_items(items_.data(), items_.data() + count, int32_t(count));
    for (size_t i = 0; i < count; ++i) indices[i] = items_[i].index;
  }

  static uint64_t key_of_id(int64_t id) { return uint64_t(id) ^ uint64_t(1) << 63; }

 private:
  struct __attribute__((packed, aligned(4))) Item {
    uint64_t key;
    int32_t index;
  };

  static void sort_items(Item* items, Item* spare, int32_t count);

  std::vector<Item> items_;
};

}  // namespace kinelens::cpu
