// A small table of one thread's, which saves a steady call from taking the lock.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <unordered_map>

namespace cudnntrace::shim {

// Keys are hashed and compared as bytes. When it is full it starts again, so it stays bounded.
template <class Key, class Value>
class Cache {
  static_assert(std::has_unique_object_representations_v<Key> && sizeof(Key) % 8 == 0);

 public:
  Value* find(const Key& key) {
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : &found->second;
  }

  Value& store(const Key& key, Value value) {
    if (entries_.size() >= kMaxEntries) entries_.clear();
    return entries_.insert_or_assign(key, std::move(value)).first->second;
  }

  void erase(const Key& key) { entries_.erase(key); }

 private:
  static constexpr size_t kMaxEntries = 8192;

  // The products do not wait for each other, unlike the rounds of a general hash.
  struct Hash {
    size_t operator()(const Key& key) const {
      uint64_t sum = 0;
      uint64_t factor = 0x9e3779b97f4a7c15;
      for (size_t at = 0; at < sizeof key; at += sizeof sum, factor += 0xd1b54a32d192ed02) {
        uint64_t word = 0;
        std::memcpy(&word, reinterpret_cast<const char*>(&key) + at, sizeof word);
        sum += word * factor;
      }
      return sum;
    }
  };
  struct Equal {
    bool operator()(const Key& a, const Key& b) const {
      return std::memcmp(&a, &b, sizeof(Key)) == 0;  // NOLINT(bugprone-sizeof-expression)
    }
  };

  std::unordered_map<Key, Value, Hash, Equal> entries_;
};

}  // namespace cudnntrace::shim
