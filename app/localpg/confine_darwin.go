package localpg

import "syscall"

// confine can do nothing on macOS, which has no parent-death signal. The next
// start stops a database that was left behind.
func confine(_ *syscall.SysProcAttr, locked bool) error {
	if locked {
		return errLocked
	}
	return nil
}
