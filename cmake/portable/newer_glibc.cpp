// What the headers of a newer glibc make code refer to, and glibc 2.28 lacks.

extern "C" {

// Since 2.32; libstdc++ reads it to skip atomic operations. Zero, "perhaps threaded", is always
// safe.
[[gnu::visibility("hidden")]] char __libc_single_threaded = 0;
}
