package localpg

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/stowage-registry/stowage/internal/disk"
)

const (
	mebibyte          = 1 << 20
	usualWAL          = 512 * mebibyte
	usualSegment      = 16 * mebibyte
	usualKeptWAL      = 80 * mebibyte
	segmentNameLength = 24
)

// walLimit keeps the write-ahead log well within the disk's reserve. A delete writes to
// the log too, and PostgreSQL stops when that cannot grow.
func walLimit(clusterDir string) (int64, error) {
	reserve, err := disk.DefaultReserve(filepath.Dir(clusterDir))
	if reserve == disk.MaxDefaultReserve {
		return usualWAL, err
	}
	return reserve / 4, err
}

// segmentOption makes a new cluster's log grow in steps that are small beside its limit.
func segmentOption(limit int64) string {
	if limit < 8*usualSegment {
		return "--wal-segsize=1"
	}
	return fmt.Sprint("--wal-segsize=", usualSegment/mebibyte)
}

// walOptions never goes below two segments, which PostgreSQL would refuse.
func walOptions(clusterDir string, limit int64) []string {
	files, _ := os.ReadDir(filepath.Join(clusterDir, "pg_wal")) // The start reports a broken cluster.
	for _, file := range files {
		if info, err := file.Info(); err == nil && len(file.Name()) == segmentNameLength {
			limit = max(limit, 2*info.Size())
		}
	}
	return []string{
		fmt.Sprintf("max_wal_size=%dMB", limit/mebibyte), fmt.Sprintf("min_wal_size=%dMB", min(limit, usualKeptWAL)/mebibyte),
		"checkpoint_warning=0",
	}
}
