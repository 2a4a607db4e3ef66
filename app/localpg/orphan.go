package localpg

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const orphanTimeout = time.Minute

var errLocked = errors.New("PostgreSQL cannot run as root, and no other user can reach the data directory: " +
	"run Stowage as an ordinary user, or set data_dir to a place such as /var/lib/stowage")

// postmaster is what a running server wrote in its directory.
type postmaster struct {
	pid       int
	socketDir string
}

func readPostmaster(cluster string) (postmaster, bool) {
	const pidLine, socketLine = 0, 4
	text, _ := os.ReadFile(filepath.Join(cluster, "postmaster.pid"))
	lines := strings.Split(string(text), "\n")
	// A copy of a running cluster has the original's file, which names the original.
	if len(lines) <= socketLine || !sameFile(lines[1], cluster) {
		return postmaster{}, false
	}
	pid, err := strconv.Atoi(lines[pidLine])
	return postmaster{pid, lines[socketLine]}, err == nil && pid > 1
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// listening is the test of life. The process id alone may by now be another's.
func (p postmaster) listening(ctx context.Context) bool {
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", filepath.Join(p.socketDir, socketName))
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// RunningURL connects to the database that another process runs in dir.
func RunningURL(ctx context.Context, dir string) (url string, running bool) {
	found, ok := readPostmaster(dir)
	return socketURL(found.socketDir, "postgres"), ok && found.listening(ctx)
}

// stopOrphan ends a database that outlived its parent, and clears the lock files
// of one that did not. PostgreSQL itself refuses to start beside any process that
// still has the cluster's shared memory.
func stopOrphan(ctx context.Context, cluster string) error {
	if found, ok := readPostmaster(cluster); ok {
		if found.listening(ctx) {
			_ = syscall.Kill(found.pid, syscall.SIGINT) // It may have just exited.
		}
		for deadline := time.Now().Add(orphanTimeout); found.listening(ctx); pause(ctx, pollInterval) {
			if time.Now().After(deadline) {
				return fmt.Errorf("an earlier database, process %d, still runs in %s", found.pid, cluster)
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		_ = os.Remove(filepath.Join(found.socketDir, socketName+".lock"))
	}
	for _, lock := range []string{"postmaster.pid", socketName + ".lock"} {
		if err := os.Remove(filepath.Join(cluster, lock)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}
