// Package stored describes the images, package layers and warm sandboxes that a host keeps. It does not import containerd, so any client can use it.
//
// Packages images, snapshots and pool export these types, and their JSON is in results and in the records of sessions
// and layers. So the fields and their tags must stay compatible.
package stored

import (
	"time"

	"github.com/opencontainers/go-digest"
)

// DefaultStateDir is where a host keeps them, and all else of ctrbox's, unless it is told otherwise.
const DefaultStateDir = "/var/lib/ctrbox"

// The defaults for an install's limits and for the cache of layers. Packages config and snapshots both offer them.
const (
	InstallMemory  = 4 << 30
	InstallPids    = 1024
	InstallDisk    = 20 << 30
	InstallTimeout = 20 * time.Minute
	LayerBudget    = 10 << 30
	LayerRefresh   = 24 * time.Hour
)

// Image is an unpacked image, ready to run.
type Image struct {
	// Name is its runtime's.
	Name string `json:"name"`
	// Ref is its name in containerd.
	Ref    string        `json:"ref"`
	Digest digest.Digest `json:"digest"`
	// Snapshot is the chain id of its top layer.
	Snapshot string `json:"snapshot"`
	// Env holds NAME=value pairs, PATH among them.
	Env []string `json:"env"`
	// Version is the toolchain's.
	Version string `json:"version"`
	// Size counts the bytes of its layers, shared ones included.
	Size    int64     `json:"size"`
	Created time.Time `json:"createdAt"`
	// Built is when its packages were fetched, perhaps on another host. It is zero where that is unknown.
	Built time.Time `json:"builtAt,omitzero"`
}

// Layer is one installed set of packages.
type Layer struct {
	// Key is its SHA-256, in hexadecimal.
	Key     string `json:"key"`
	Runtime string `json:"runtime"`
	Manager string `json:"manager"`
	// Packages are the specs for which it was built, and Resolved the whole set that they led to.
	// Where that has two versions of a package, the first is the one that code gets.
	Packages []string  `json:"packages"`
	Resolved []Package `json:"resolved"`
	// Project is the digest of a project's manifests, if it was built for those. Direct is the part of Resolved
	// that they or Packages name, and Notes are the installer's sentences for whoever installs them.
	Project string    `json:"project,omitempty"`
	Direct  []Package `json:"direct,omitempty"`
	Notes   []string  `json:"notes,omitempty"`
	// Inputs is a hash of all that its installer started from. It is set if a larger set's layer may start from this one.
	Inputs string `json:"inputs,omitempty"`
	// Snapshot is its name in containerd, and Folder the host's path of its own files.
	Snapshot string `json:"snapshot"`
	Folder   string `json:"folder"`
	// Redundant says that the image has every one of the packages already.
	Redundant bool      `json:"redundant,omitempty"`
	Size      int64     `json:"size"`
	Created   time.Time `json:"createdAt"`
}

// Package is one member of a resolved set.
type Package struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// Entry is a layer with the record of its use.
type Entry struct {
	Layer
	Uses     int64     `json:"uses"`
	LastUsed time.Time `json:"lastUsedAt"`
}

// Keep says which layers a prune leaves. A zero field sets no bound.
type Keep struct {
	// UsedWithin is the longest time since a layer's last use.
	UsedWithin time.Duration
	Bytes      int64
	Count      int
	// Nothing evicts every layer that can be.
	Nothing bool
}

// PoolStats counts a pool's items.
type PoolStats struct {
	Total     int `json:"total"`
	Available int `json:"available"`
	InUse     int `json:"inUse"`
	// ByLanguage counts the items of each Group.
	ByLanguage map[string]int `json:"byLanguage"`
	// Healthy counts the items in the pool, and Unhealthy those that have failed a check or a scrub, and were replaced.
	Healthy   int `json:"healthy"`
	Unhealthy int `json:"unhealthy"`
	Hits      int `json:"hits"`
	Misses    int `json:"misses"`
}
