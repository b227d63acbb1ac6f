//go:build !linux

package process

import "syscall"

// Only Linux can end a child whose parent was killed outright.
func dieWithParent(attr *syscall.SysProcAttr) *syscall.SysProcAttr { return attr }
