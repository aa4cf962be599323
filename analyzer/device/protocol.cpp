#include "analyzer/device/protocol.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include <cerrno>

#include "proto/wire.h"

namespace cudnntrace::device {
namespace {

template <class Byte, class Transfer>
bool transfer_all(Byte* bytes, size_t size, Transfer transfer) {
  while (size > 0) {
    const ssize_t done = transfer(bytes, size);
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) return false;
    bytes += done;
    size -= done;
  }
  return true;
}

bool send_bytes(int socket, std::string bytes) {
  const uint64_t size = bytes.size();
  bytes.insert(0, reinterpret_cast<const char*>(&size), sizeof size);
  return transfer_all(bytes.data(), bytes.size(), [socket](const char* from, size_t count) {
    return ::send(socket, from, count, MSG_NOSIGNAL);
  });
}

template <class Message>
std::optional<Message> receive(int socket) {
  const auto read = [socket](char* to, size_t count) { return recv(socket, to, count, 0); };
  uint64_t size = 0;
  if (!transfer_all(reinterpret_cast<char*>(&size), sizeof size, read)) return std::nullopt;
  std::string bytes(size, '\0');
  if (!transfer_all(bytes.data(), size, read)) return std::nullopt;
  return wire::decode<Message>(bytes);
}

}  // namespace

Progress* map_progress(int descriptor) {
  void* page = mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  return page == MAP_FAILED ? nullptr : static_cast<Progress*>(page);
}

bool send(int socket, const Request& request) { return send_bytes(socket, wire::encode(request)); }
bool send(int socket, const Reply& reply) { return send_bytes(socket, wire::encode(reply)); }
std::optional<Request> receive_request(int socket) { return receive<Request>(socket); }
std::optional<Reply> receive_reply(int socket) { return receive<Reply>(socket); }

}  // namespace cudnntrace::device
