package api

import "time"

// The types of package snapshots are spelt out again here, for clients that are built without containerd.

// CacheRequest is the input of `ctrbox cache`.
type CacheRequest struct {
	// Evict, if set, prunes first. With no bound of its own, that is down to packages.cache_size.
	Evict *Keep
}

// Keep is snapshots.Keep.
type Keep struct {
	UsedWithin time.Duration
	Bytes      int64
	Count      int
	Nothing    bool
}

// CacheResult is the output of `ctrbox cache`.
type CacheResult struct{ Layers, Evicted []Layer }

// Layer is snapshots.Entry.
type Layer struct {
	Key       string    `json:"key"`
	Runtime   string    `json:"runtime"`
	Manager   string    `json:"manager"`
	Packages  []string  `json:"packages"`
	Resolved  []Package `json:"resolved"`
	Snapshot  string    `json:"snapshot"`
	Folder    string    `json:"folder"`
	Redundant bool      `json:"redundant,omitempty"`
	Size      int64     `json:"size"`
	Created   time.Time `json:"createdAt"`
	Uses      int64     `json:"uses"`
	LastUsed  time.Time `json:"lastUsedAt"`
}

// Package is snapshots.Package.
type Package struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// CacheStats is snapshots.Stats.
type CacheStats struct {
	TotalLayers int      `json:"totalLayers"`
	HitRate     float64  `json:"hitRate"`
	SizeMB      float64  `json:"sizeMB"`
	TopPackages []string `json:"topPackages"`
}
