package server

import (
	"net"

	"golang.org/x/sys/unix"
)

// cork holds back a part-filled segment until it is called again with false.
// It only saves work, so its errors do not matter.
func cork(conn *net.TCPConn, on bool) {
	value := 0
	if on {
		value = 1
	}
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_CORK, value) })
	}
}
