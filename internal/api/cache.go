package api

import "ctrbox/internal/api/stored"

// CacheRequest is the input of `ctrbox cache`.
type CacheRequest struct {
	// Evict, if set, evicts layers before they are listed. If it sets no bound, packages.cache_size applies.
	Evict *stored.Keep
}

// CacheResult is the output of `ctrbox cache`.
type CacheResult struct{ Layers, Evicted []stored.Entry }

// CacheStats holds the totals of the package layers.
type CacheStats struct {
	TotalLayers int `json:"totalLayers"`
	// HitRate is the percentage of their uses that built nothing.
	HitRate float64 `json:"hitRate"`
	SizeMB  float64 `json:"sizeMB"`
	// TopPackages are the specs that were used most.
	TopPackages []string `json:"topPackages"`
}
