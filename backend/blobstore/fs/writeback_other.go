//go:build !linux

package fs

import "os"

func startWriteback(*os.File, int64, int64) {}

func dropWritten(*os.File) {}
