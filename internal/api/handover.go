package api

// Paths is a list of paths or globs. Where a caller sends it as one string, only commas and line ends part it, since a name can hold spaces.
type Paths []string

// HandedFile is a file that has been handed to the user.
type HandedFile struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	// Path is on the user's computer. A caller over HTTP has only URI, which names an MCP resource.
	Path string `json:"path,omitempty"`
	URI  string `json:"uri"`
}

// HandoverTerms are the operator's settings for handing files over. The files are stored by the front end, since only that runs on the user's computer.
//
// A request's Handover gets these terms as one line of JSON, and then the output of a wire.Export. Only that first line can be trusted.
type HandoverTerms struct {
	// Outbox is the setting of that name, which is empty by default.
	Outbox string
	Strict bool
	// Budget bounds the bytes in the outbox.
	Budget int64
	// Writable lists the folders that sandboxes may write to.
	Writable []string
}
