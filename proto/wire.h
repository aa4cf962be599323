// Protobuf encoding of plain structs. A struct lists its fields once, for both directions:
//
//   static void fields(auto& self, auto&& visit) { visit(1, self.name); visit(2, self.dims); }
//
// A field is an integer, enum or bool (varint), a double, a string, another such struct, or an
// optional or a vector of those. The numbers must match the .proto schema.
#pragma once

#include <cstdint>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace cudnntrace::wire {

// The bytes are not the message that was expected.
struct Damaged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class Message>
std::string encode(const Message& message);

namespace detail {

template <class T>
concept Varint = std::is_integral_v<T> || std::is_enum_v<T>;

template <class T>
void put(protozero::pbf_writer& out, uint32_t number, const T& value) {
  if constexpr (Varint<T>) {
    out.add_int64(number, static_cast<int64_t>(value));
  } else if constexpr (std::is_same_v<T, double>) {
    out.add_double(number, value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (!value.empty()) out.add_string(number, value);
  } else {
    out.add_message(number, encode(value));
  }
}

template <class T>
void put(protozero::pbf_writer& out, uint32_t number, const std::optional<T>& value) {
  if (value) put(out, number, *value);
}

template <class T>
void put(protozero::pbf_writer& out, uint32_t number, const std::vector<T>& values) {
  if constexpr (std::is_same_v<T, int64_t>) {
    out.add_packed_int64(number, values.begin(), values.end());
  } else if constexpr (std::is_same_v<T, double>) {
    out.add_packed_double(number, values.begin(), values.end());
  } else if constexpr (std::is_same_v<T, std::string>) {
    for (const T& value : values) out.add_string(number, value);
  } else {
    for (const T& value : values) put(out, number, value);
  }
}

// protozero only asserts the wire type, and the bytes may come from anywhere.
inline void expect(const protozero::pbf_reader& in, protozero::pbf_wire_type type) {
  if (in.wire_type() != type) throw Damaged("a field has the wrong wire type");
}

template <class Message>
void merge(protozero::pbf_reader in, Message& message);

template <class T>
void take(protozero::pbf_reader& in, T& value) {
  if constexpr (Varint<T>) {
    expect(in, protozero::pbf_wire_type::varint);
    value = static_cast<T>(in.get_int64());
  } else if constexpr (std::is_same_v<T, double>) {
    expect(in, protozero::pbf_wire_type::fixed64);
    value = in.get_double();
  } else {
    expect(in, protozero::pbf_wire_type::length_delimited);
    if constexpr (std::is_same_v<T, std::string>) {
      value = in.get_string();
    } else {
      merge(in.get_message(), value);
    }
  }
}

template <class T>
void take(protozero::pbf_reader& in, std::optional<T>& value) {
  T taken{};
  take(in, taken);
  value = std::move(taken);
}

template <class T>
void take(protozero::pbf_reader& in, std::vector<T>& values) {
  if (in.wire_type() == protozero::pbf_wire_type::length_delimited) {
    if constexpr (Varint<T>) {
      for (const int64_t value : in.get_packed_int64()) values.push_back(static_cast<T>(value));
      return;
    } else if constexpr (std::is_same_v<T, double>) {
      for (const double value : in.get_packed_double()) values.push_back(value);
      return;
    }
  }
  take(in, values.emplace_back());
}

template <class Message>
void merge(protozero::pbf_reader in, Message& message) {
  while (in.next()) {
    const uint32_t tag = in.tag();
    bool known = false;
    Message::fields(message, [&](uint32_t number, auto& field) {
      if (number != tag) return;
      take(in, field);
      known = true;
    });
    if (!known) in.skip();
  }
}

}  // namespace detail

template <class Message>
std::string encode(const Message& message) {
  std::string bytes;
  protozero::pbf_writer out(bytes);
  Message::fields(message,
                  [&](uint32_t number, const auto& field) { detail::put(out, number, field); });
  return bytes;
}

// Unknown fields are passed over. Throws Damaged.
template <class Message>
Message decode(std::string_view bytes) {
  Message message{};
  try {
    detail::merge(protozero::pbf_reader(bytes.data(), bytes.size()), message);
  } catch (const protozero::exception& error) {
    throw Damaged(error.what());
  }
  return message;
}

}  // namespace cudnntrace::wire
