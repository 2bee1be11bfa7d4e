//go:build !linux

package audit

import "errors"

// reserve is never called here: only a server writes events, and that runs on Linux.
func reserve(int, int64) error { return errors.ErrUnsupported }
