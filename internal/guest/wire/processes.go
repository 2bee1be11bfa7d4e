package wire

import "time"

// ProcessOp is one action on a session's named processes.
type ProcessOp struct {
	// Action is "start", "write", "signal", "resize", "read", "list" or "attach". Only read waits for the process.
	// attach starts it on a terminal of the caller's own: its one body is the input, Stdout frames carry the output, and it is answered when the process ends.
	Action, Name string
	// Piped is for a process whose output is not kept. It also takes the action "follow", which sends one byte in a Stdout frame,
	// then the output in Stdout and Stderr frames, and is answered when the process ends.
	Piped, NoInput bool `json:",omitempty"`
	// Lifetime, if set, is the time after which a piped process is killed.
	Lifetime time.Duration `json:",omitempty"`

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
	Name, Command            string `json:",omitempty"`
	Running, Terminal, Piped bool   `json:",omitempty"`
	PID, ExitCode            int    `json:",omitempty"`
}
