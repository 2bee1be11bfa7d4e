// Package mcpclient is a small MCP client on a server's pipes, for the tests, the benchmark and the demo.
// It shares no code with the server, and can send what a proper client would not.
package mcpclient

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"
)

// ErrClosed means that the server's output has ended.
var ErrClosed = errors.New("the server has closed its output")

// Message is any JSON-RPC message from the server.
type Message struct {
	ID     *int64          `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  *struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
	// Line is the message as it was sent.
	Line []byte `json:"-"`
}

// Client is safe for concurrent use.
type Client struct {
	// Other gets notifications, answers to no known request, and lines that are not JSON. While it is full, more are dropped.
	Other chan Message

	writing sync.Mutex
	input   io.WriteCloser
	ended   chan struct{}

	mu      sync.Mutex
	lastID  int64
	pending map[int64]chan Message
}

// New talks to a server that reads input and writes output.
func New(input io.WriteCloser, output io.Reader) *Client {
	c := &Client{Other: make(chan Message, 1024), input: input, ended: make(chan struct{}), pending: map[int64]chan Message{}}
	go c.read(bufio.NewReaderSize(output, 64<<10))
	return c
}

// Start starts a server. The caller calls its Wait, once Ended has closed.
func Start(server *exec.Cmd) (*Client, error) {
	input, err := server.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := server.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := server.Start(); err != nil {
		return nil, err
	}
	return New(input, output), nil
}

func (c *Client) read(output *bufio.Reader) {
	defer close(c.ended)
	for {
		line, err := output.ReadBytes('\n')
		if err != nil {
			return
		}
		message := Message{Line: line}
		_ = json.Unmarshal(line, &message)
		to := c.Other
		c.mu.Lock()
		if message.ID != nil && c.pending[*message.ID] != nil {
			to = c.pending[*message.ID]
			delete(c.pending, *message.ID)
		}
		c.mu.Unlock()
		select {
		case to <- message:
		default:
		}
	}
}

// Ended closes when the server's output has ended.
func (c *Client) Ended() <-chan struct{} { return c.ended }

// CloseInput ends the server's input, which asks it to exit.
func (c *Client) CloseInput() error { return c.input.Close() }

// WriteLine sends any bytes as a line.
func (c *Client) WriteLine(line []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.input.Write(append(line, '\n'))
	return err
}

func (c *Client) write(message map[string]any) error {
	message["jsonrpc"] = "2.0"
	line, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return c.WriteLine(line)
}

// Pending is a request that has been sent.
type Pending struct {
	client *Client
	id     int64
	answer chan Message
	err    error
}

// Send sends a request, and does not wait.
func (c *Client) Send(method string, params any) *Pending {
	c.mu.Lock()
	c.lastID++
	p := &Pending{client: c, id: c.lastID, answer: make(chan Message, 1)}
	c.pending[p.id] = p.answer
	c.mu.Unlock()
	p.err = c.write(map[string]any{"id": p.id, "method": method, "params": params})
	return p
}

// Cancel tells the server that the answer is no longer wanted.
func (p *Pending) Cancel() error {
	return p.client.write(map[string]any{"method": "notifications/cancelled", "params": map[string]any{"requestId": p.id}})
}

// Await returns the answer. A JSON-RPC error is an error.
func (p *Pending) Await(ctx context.Context) (Message, error) {
	if p.err != nil {
		return Message{}, errors.Join(ErrClosed, p.err)
	}
	select {
	case message := <-p.answer:
		p.answer <- message
	case <-p.client.ended:
	case <-ctx.Done():
		return Message{}, ctx.Err()
	}
	select {
	case message := <-p.answer:
		if message.Error != nil {
			return message, fmt.Errorf("JSON-RPC error %d: %s", message.Error.Code, message.Error.Message)
		}
		return message, nil
	default:
		return Message{}, ErrClosed
	}
}

// Initialize performs MCP's handshake.
func (c *Client) Initialize(ctx context.Context) error {
	_, err := c.Send("initialize", map[string]any{
		"protocolVersion": "2025-11-25", "capabilities": map[string]any{}, "clientInfo": map[string]any{"name": "mcpclient", "version": "1"},
	}).Await(ctx)
	if err != nil {
		return err
	}
	return c.write(map[string]any{"method": "notifications/initialized"})
}
