package fs

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback lets the disk work while more bytes arrive. It is only a hint: the
// next sync is what makes them durable, and what reports a failure.
func startWriteback(file *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}

// dropWritten is a hint too, and leaves the pages that are not yet on disk.
func dropWritten(file *os.File) {
	_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
}
