package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Open is os.Open for a file or folder on disk, which never blocks. It spares the system
// calls with which os.Open offers that to the network poller.
func Open(path string) (*os.File, error) {
	for {
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		if !errors.Is(err, unix.EINTR) {
			return nil, &os.PathError{Op: "open", Path: path, Err: err}
		}
	}
}
