package main

// The driver builds SQLite without HAVE_FDATASYNC, so it would call fsync and
// pay for timestamps that the other stores do not sync. The linker redirects it.

/*
#cgo LDFLAGS: -Wl,--wrap=fsync
#include <unistd.h>
int __wrap_fsync(int fd) { return fdatasync(fd); }
*/
import "C"
