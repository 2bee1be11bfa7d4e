package mcpclient

import (
	"context"
	"encoding/json"
)

// Args are a tool's arguments.
type Args = map[string]any

// Reply is a tool's result.
type Reply struct {
	IsError    bool            `json:"isError"`
	Structured json.RawMessage `json:"structuredContent"`
	Content    []Block         `json:"content"`
	// Bytes is the length of the whole message.
	Bytes int `json:"-"`
}

// Block is text, an image or a link.
type Block struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	MIMEType string `json:"mimeType"`
	Data     []byte `json:"data"`
	URI      string `json:"uri"`
}

// Text returns the first block's text.
func (r Reply) Text() string {
	if len(r.Content) == 0 {
		return ""
	}
	return r.Content[0].Text
}

// Images returns the image blocks.
func (r Reply) Images() []Block {
	var images []Block
	for _, block := range r.Content {
		if block.Type == "image" {
			images = append(images, block)
		}
	}
	return images
}

// Execution is the reply of sandbox_execute. It repeats the product's type on purpose, so that renaming a field fails the tests.
type Execution struct {
	Reply `json:"-"`

	Stdout        string  `json:"stdout"`
	Stderr        string  `json:"stderr"`
	ExitCode      int     `json:"exitCode"` // -1 where the reply has none
	Duration      float64 `json:"duration"`
	Result        string  `json:"result"`
	Running       bool    `json:"running"`
	Background    string  `json:"background"`
	CompileFailed bool    `json:"compileFailed"`
	TimedOut      bool    `json:"timedOut"`
	OOMKilled     bool    `json:"oomKilled"`
	StateLost     bool    `json:"stateLost"`
	Truncated     *struct {
		Stdout int64 `json:"stdout"`
		Stderr int64 `json:"stderr"`
	} `json:"truncated"`
	Notes      []string `json:"notes"`
	Files      []File   `json:"files"`
	ImageCount int      `json:"images"`
	Usage      struct {
		CPUTime    float64 `json:"cpuTime"`
		PeakMemory int64   `json:"peakMemory"`
	} `json:"usage"`
}

// File is one that has been handed over.
type File struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	Path string `json:"path"`
	URI  string `json:"uri"`
}

// Execution reads a reply of sandbox_execute. For a refusal, ExitCode is -1 and the other fields are empty.
func (r Reply) Execution() Execution {
	execution := Execution{Reply: r, ExitCode: -1}
	_ = json.Unmarshal(r.Structured, &execution)
	return execution
}

// Begin calls a tool, and does not wait.
func (c *Client) Begin(tool string, args Args) *Pending {
	return c.Send("tools/call", map[string]any{"name": tool, "arguments": args})
}

// Reply waits for a tool's result.
func (p *Pending) Reply(ctx context.Context) (Reply, error) {
	message, err := p.Await(ctx)
	reply := Reply{Bytes: len(message.Line)}
	if err != nil {
		return reply, err
	}
	err = json.Unmarshal(message.Result, &reply)
	return reply, err
}

// Call calls a tool. A refusal is a Reply with IsError, and no error.
func (c *Client) Call(ctx context.Context, tool string, args Args) (Reply, error) {
	return c.Begin(tool, args).Reply(ctx)
}
