package wire

import "time"

// ProcessOp is one action on a session's named processes.
type ProcessOp struct {
	// Action is "start", "write", "signal", "resize", "read", "list" or "attach". Only read waits for the process.
	// attach starts it on a terminal of the caller's own: its one body is the input, Stdout frames carry the output, and it is answered when the process ends.
	Action, Name string

	Command, Cwd  string   `json:",omitempty"`
	Env           []string `json:",omitempty"`
	Terminal      bool     `json:",omitempty"`
	Rows, Columns int      `json:",omitempty"`

	Input  []byte `json:",omitempty"`
	Close  bool   `json:",omitempty"`
	Signal int    `json:",omitempty"`

	// A read waits up to Wait for Until. With After, which an earlier reply gave as its Mark, only later output counts.
	Until  string        `json:",omitempty"`
	Wait   time.Duration `json:",omitempty"`
	After  *int64        `json:",omitempty"`
	Screen bool          `json:",omitempty"`
}

// MaxProcessOutput bounds what the agent keeps of a process's unread output.
const MaxProcessOutput = 24 << 10

// ProcessReport answers a ProcessOp.
type ProcessReport struct {
	Process
	// Mark counts the bytes that the process had printed before the action.
	Mark   int64  `json:",omitempty"`
	Output Output `json:",omitzero"`
	// Found says that a read has seen Until.
	Found bool `json:",omitempty"`
	// All and Ports answer list.
	All   []Process `json:",omitempty"`
	Ports []int     `json:",omitempty"`
}

// Process describes a named process.
type Process struct {
	Name, Command     string `json:",omitempty"`
	Running, Terminal bool   `json:",omitempty"`
	ExitCode          int    `json:",omitempty"`
}
