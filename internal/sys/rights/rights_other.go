//go:build !linux

package rights

import "ctrbox/internal/api/fault"

// As refuses, since only Linux gives one thread other rights than the rest.
func As(_, _ uint32, _ []uint32, _ func() error) error {
	return fault.New(fault.Blocked, "root writes no file for a user here; run ctrbox without sudo")
}
