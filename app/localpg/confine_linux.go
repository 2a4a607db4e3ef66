package localpg

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// confine makes the child stop when we die. If its path is locked, it gets the
// right to pass through folders, so that nobody's permissions need loosening.
func confine(attributes *syscall.SysProcAttr, locked bool) error {
	attributes.Pdeathsig = syscall.SIGINT
	if !locked {
		return nil
	}
	var held [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0]); err != nil {
		return err
	}
	// Containers drop the narrower capability by default, and keep the wider.
	for _, capability := range []uintptr{unix.CAP_DAC_READ_SEARCH, unix.CAP_DAC_OVERRIDE} {
		if held[0].Permitted&(1<<capability) != 0 {
			attributes.AmbientCaps = []uintptr{capability}
			return nil
		}
	}
	return errLocked
}
