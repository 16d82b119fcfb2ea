package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// checkLoopback fails if the process listens for TCP on any address but 127.0.0.1.
func checkLoopback(pid int) error {
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	if err != nil {
		return err
	}
	open := map[string]bool{}
	for _, descriptor := range descriptors {
		// One that has just closed is no listener.
		if target, err := os.Readlink(descriptor); err == nil {
			open[target] = true
		}
	}
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, err := os.ReadFile(table)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for line := range strings.Lines(string(text)) {
			// The kernel writes an address in hexadecimal, with its bytes reversed.
			const local, state, inode, listening, loopbackHex = 1, 3, 9, "0A", "0100007F:"
			fields := strings.Fields(line)
			if len(fields) > inode && fields[state] == listening && open["socket:["+fields[inode]+"]"] &&
				!strings.Contains(fields[local], loopbackHex) {
				return fmt.Errorf("it listens beyond loopback, on %s in %s", fields[local], table)
			}
		}
	}
	return nil
}
