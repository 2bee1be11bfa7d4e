package api

import "strconv"

// Resources are a sandbox's limits. In a request each is optional, and a size may also be a number of MiB.
type Resources struct {
	Memory string   `json:"memory,omitempty"`
	CPUs   *float64 `json:"cpus,omitempty"`
	Pids   *int64   `json:"pids,omitempty"`
	Disk   string   `json:"disk,omitempty"`
}

// SizeText writes a size exactly, so that a caller can send it back.
func SizeText(bytes int64) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if size := int64(1) << (30 - 10*i); bytes%size == 0 {
			return strconv.FormatInt(bytes/size, 10) + unit
		}
	}
	return strconv.FormatInt(bytes, 10) + "B"
}
