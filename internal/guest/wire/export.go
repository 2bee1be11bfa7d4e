package wire

// Export asks for files to hand to the user. Its output is a line with a Shipment as JSON,
// and then for each file a line with a Parcel, followed by that many bytes.
type Export struct {
	// Patterns are paths or globs, escaped as by EscapeName.
	Patterns []string `json:",omitempty"`
	// Shown are files that a driver has made for this purpose. They are deleted afterwards.
	Shown []string `json:",omitempty"`
	// Limit bounds the files' bytes together.
	Limit int64
}

const (
	// MaxParcels bounds the files of one export.
	MaxParcels = 10_000
	// MaxListed bounds the paths in each list of a reply.
	MaxListed = 10
)

// Shipment says how much is to come.
type Shipment struct{ Files, Bytes int64 }

// Parcel is one file. Its Name is a relative path, escaped as by EscapeName.
type Parcel struct {
	Name string
	Size int64
}

// ExportReport answers an Export.
type ExportReport struct {
	Shipment
	// Unmatched are the patterns that found nothing. Skipped are the first few paths that are no regular files, or cannot be read.
	Unmatched, Skipped []string `json:",omitempty"`
	// Matches are the first few paths that the patterns found.
	Matches []string `json:",omitempty"`
}
