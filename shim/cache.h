// A small table of one thread's, which saves a steady call from taking the lock.
#pragma once

#include <cstdint>
#include <cstring>
#include <deque>
#include <type_traits>
#include <vector>

namespace cudnntrace::shim {

// Keys are hashed and compared as bytes. When it is full it starts again, so it stays bounded.
// Unlike std::unordered_map, it finds a key with no division.
template <class Key, class Value>
class Cache {
  static_assert(std::has_unique_object_representations_v<Key> && sizeof(Key) % 8 == 0);

 public:
  Value* find(const Key& key) {
    Entry* entry = slot_of(key);
    return entry ? &entry->value : nullptr;
  }

  Value& store(const Key& key, Value value) {
    if (Value* known = find(key)) return *known = std::move(value);
    if (entries_.size() * kSlotsAnEntry >= slots_.size()) make_room();
    Entry*& slot = slot_of(key);
    slot = &entries_.emplace_back(Entry{key, std::move(value)});
    return slot->value;
  }

 private:
  static constexpr size_t kMaxEntries = 8192;
  static constexpr size_t kSlotsAnEntry = 8;

  struct Entry {
    Key key;
    Value value;
  };

  // The products do not wait for each other, unlike the rounds of a general hash.
  static uint64_t hash_of(const Key& key) {
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
    uint64_t sum = 0, factor = kOdd;
#pragma GCC unroll 64
    for (size_t at = 0; at < sizeof(Key); at += sizeof sum, factor *= kOdd) {
      uint64_t word = 0;
      std::memcpy(&word, reinterpret_cast<const char*>(&key) + at, sizeof word);
      sum += word * factor;
    }
    return (sum ^ sum >> 32) * kOdd >> 32;
  }

  // The key's, or the empty one where it belongs.
  Entry*& slot_of(const Key& key) {
    for (uint64_t index = hash_of(key);; ++index) {
      Entry*& slot = slots_[index & (slots_.size() - 1)];
      if (!slot || std::memcmp(&slot->key, &key, sizeof(Key)) == 0) return slot;
    }
  }

  void make_room() {
    const bool is_full = entries_.size() >= kMaxEntries;
    slots_ = std::vector<Entry*>(is_full ? slots_.size() : 2 * slots_.size());
    if (is_full) entries_.clear();
    for (Entry& entry : entries_) slot_of(entry.key) = &entry;
  }

  std::deque<Entry> entries_;
  std::vector<Entry*> slots_ = std::vector<Entry*>(kSlotsAnEntry);  // A power of two of them.
};

}  // namespace cudnntrace::shim
