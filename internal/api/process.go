package api

// ProcessRequest is the input of sandbox_process.
type ProcessRequest struct {
	Session string `json:"session" help:"A session's name or id."`
	Action  string `json:"action" enum:"start,read,write,signal,list,expose,unexpose" help:"What to do."`
	Name    string `json:"name,omitempty" help:"The process's name; you choose it at start."`

	Command  string            `json:"command,omitempty" help:"For start: a Bash command."`
	Cwd      string            `json:"cwd,omitempty" help:"For start: its folder."`
	Env      map[string]string `json:"env,omitempty" help:"For start: more variables."`
	Terminal bool              `json:"terminal,omitempty" help:"For start: give it a real terminal."`

	Input  string `json:"input,omitempty" help:"For write. End each line with \\n."`
	Close  bool   `json:"close,omitempty" help:"For write: then end the input."`
	Until  string `json:"until,omitempty" help:"Answer once this text appears."`
	Wait   *int64 `json:"wait,omitempty" help:"Milliseconds to wait at most. Default 1000, or 30000 with until."`
	Screen bool   `json:"screen,omitempty" help:"Give the terminal's screen as output."`
	Signal string `json:"signal,omitempty" help:"For signal. Default TERM."`
	Port   int64  `json:"port,omitempty" help:"For expose and unexpose."`

	// Streams, if set, makes start join the terminal to the caller's own until the process ends.
	Streams *Streams `json:"-" cbor:"streams"`
	// Rows and Columns, if set, are a terminal's size. They make write resize it.
	Rows    int `json:"-" cbor:"rows"`
	Columns int `json:"-" cbor:"columns"`
}

// ProcessResult is the output of sandbox_process.
type ProcessResult struct {
	Output    *string   `json:"output,omitempty" help:"What it printed since the last read, on both streams; or its screen."`
	Running   *bool     `json:"running,omitempty"`
	ExitCode  *int      `json:"exitCode,omitempty" help:"Absent while running."`
	Processes []Process `json:"processes,omitzero" help:"For list."`
	Ports     []Port    `json:"ports,omitzero" help:"For list: the ports that listen, and those that are exposed."`
	URL       string    `json:"url,omitempty" help:"For expose: the address on the user's computer."`
	Notes     []string  `json:"notes,omitempty" help:"Which limit was hit, and what to do next."`

	// Fleeting says that the server which has published URL ends with its command.
	Fleeting bool `json:"-" cbor:"fleeting"`
}

// Process describes a session's named process.
type Process struct {
	Name     string `json:"name"`
	Command  string `json:"command"`
	Running  bool   `json:"running"`
	ExitCode *int   `json:"exitCode,omitempty"`
	Terminal bool   `json:"terminal,omitempty"`
}

// Port describes a TCP port in a session. It has a URL while it is exposed.
type Port struct {
	Port      int    `json:"port"`
	Listening *bool  `json:"listening,omitempty"`
	URL       string `json:"url,omitempty"`
}
