package vfs

import "golang.org/x/sys/unix"

// inodeOf asks for no timestamp, which would make the next sync write a fresh one.
func inodeOf(name string) (uint64, error) {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO, &st)
	return st.Ino, err
}
