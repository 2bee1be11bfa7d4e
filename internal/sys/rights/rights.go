// Package rights lets root work on files with no more rights than a user has.
package rights

import (
	"os"
	"strconv"
)

// SudoUser returns the uid of whoever has started this process through sudo.
func SudoUser() (uid uint32, found bool) {
	number, err := strconv.ParseUint(os.Getenv("SUDO_UID"), 10, 32)
	return uint32(number), err == nil && number != 0 && os.Geteuid() == 0
}
