#include "cpu/sort.h"

#include <algorithm>

namespace kinelens::cpu {
namespace {

constexpr int32_t kInsertionLimit = 24;
constexpr int kMaxDigitBits = 11, kMaxPasses = 3;

int bit_width(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

template <class Item>
void insertion_sort(Item* items, int32_t count) {
  for (int32_t next = 1; next < count; ++next) {
    const Item item = items[next];
    int32_t place = next;
    for (; place > 0 && items[place - 1].key > item.key; --place) items[place] = items[place - 1];
    items[place] = item;
  }
}

}  // namespace

// Radix passes over just enough leading bits to tell most keys apart, whatever their width; the few runs that
// still tie are then sorted in the same way.
void IndexSorter::sort_items(Item* items, Item* spare, int32_t count) {
  if (count <= kInsertionLimit) return insertion_sort(items, count);
  uint64_t low = items[0].key, high = low;
  bool in_order = true;
  for (int32_t i = 1; i < count; ++i) {
    const uint64_t key = items[i].key;
    in_order &= key >= high;
    low = std::min(low, key), high = std::max(high, key);
  }
  if (in_order) return;

  const int key_bits = bit_width(high - low), count_bits = bit_width(count);
  const int widest_digit = std::min(count_bits + 1, kMaxDigitBits);
  const int wanted_bits = std::min(key_bits, count_bits + 7);
  const int passes = std::min((wanted_bits + widest_digit - 1) / widest_digit, kMaxPasses);
  const int digit_bits = std::min((wanted_bits + passes - 1) / passes, widest_digit);
  const int ignored_bits = std::max(key_bits - passes * digit_bits, 0);
  const uint32_t digits = 1u << digit_bits;

  Item *from = items, *to = spare;
  for (int pass = 0; pass < passes; ++pass, std::swap(from, to)) {
    const int shift = ignored_bits + pass * digit_bits;
    const auto digit_of = [&](const Item& item) { return (item.key - low) >> shift & (digits - 1); };
    int32_t places[1 << kMaxDigitBits];
    std::fill_n(places, digits, 0);
    for (int32_t i = 0; i < count; ++i) ++places[digit_of(from[i])];
    int32_t place = 0;
    for (uint32_t digit = 0; digit < digits; ++digit) {
      const int32_t size = places[digit];
      places[digit] = place;
      place += size;
    }
    for (int32_t i = 0; i < count; ++i) to[places[digit_of(from[i])]++] = from[i];
  }
  if (from != items) std::copy_n(from, count, items);
  if (ignored_bits == 0) return;

  const auto prefix = [&](int32_t i) { return (items[i].key - low) >> ignored_bits; };
  for (int32_t i = 1; i < count; ++i) {
    if (items[i].key >= items[i - 1].key) continue;
    int32_t begin = i - 1, end = i + 1;
    while (begin > 0 && prefix(begin - 1) == prefix(i)) --begin;
    while (end < count && prefix(end) == prefix(i)) ++end;
    sort_items(items + begin, spare + begin, end - begin);
    i = end;
  }
}

}  // namespace kinelens::cpu
