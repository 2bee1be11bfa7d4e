package api

import (
	"io"
	"slices"
	"strings"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/api/stored"
	"ctrbox/internal/audit"
	"ctrbox/runtimes"
)

// Lifetime says how long a process will serve, and so what is worth keeping warm.
type Lifetime int

const (
	// OneCall starts only what the call needs.
	OneCall Lifetime = iota
	// Batch keeps the languages warm that calls have used.
	Batch
	// Server keeps every language warm whose image is built, and disks for new sessions.
	Server
)

// AuditRequest is the input of `ctrbox audit`.
type AuditRequest struct {
	Query audit.Query
	// Stats asks for totals in place of events.
	Stats bool
	// Follow goes on writing new events until the caller leaves.
	Follow bool
	// Sink takes a line for each event: its JSON, or words for a person.
	Sink io.Writer `cbor:"-"`
	JSON bool
}

// AuditResult is the output of `ctrbox audit`.
type AuditResult struct {
	Stats *audit.Stats
	// Notes say which replicas are missing.
	Notes []string `cbor:",omitempty"`
}

// ImageRequest is the input of `ctrbox images`.
type ImageRequest struct {
	Action string `enum:"list,build,update,export,import"`
	// Names are those to build, update or export. Without any, build takes every language, and the others all that are built.
	Names []string
	// Sink takes the archive of export, or the steps of build and update as lines. Source is the archive of import.
	Sink   io.Writer `cbor:"-"`
	Source io.Reader `cbor:"-"`
}

// Runtimes looks up the request's Names, each once.
func (r ImageRequest) Runtimes() (found []*runtimes.Runtime, _ error) {
	for _, name := range r.Names {
		runtime := runtimes.Find(name)
		if runtime == nil {
			return nil, fault.New(fault.InvalidArgument, "there is no image %q; choose from %s", name, strings.Join(runtimes.Names(runtimes.All()), ", "))
		}
		if !slices.Contains(found, runtime) {
			found = append(found, runtime)
		}
	}
	return found, nil
}

// ImageResult is the output of `ctrbox images`.
type ImageResult struct {
	// Ready answers list, and Imported import.
	Ready    []stored.Image
	Imported []string
}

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
