// Package client runs code in the sandboxes of a ctrbox daemon, over its unix socket or over HTTP.
//
// It speaks MCP, whose tools stay compatible, so a program that is built with it keeps working with later daemons.
// It needs only the standard library. docs/tools.md describes each field, and docs/server.md how to start a daemon.
package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

// DefaultSocket is where the installed daemon listens.
const DefaultSocket = "/run/ctrbox/ctrbox.sock"

// protocol is the version of MCP in which closing a request cancels it.
const protocol = "2026-07-28"

// Client is safe for concurrent use. It connects when first needed.
type Client struct {
	url, token string
	http       *http.Client
}

// OverSocket returns a client that acts as this process's user. An empty path means CTRBOX_SOCKET, or else DefaultSocket.
func OverSocket(path string) *Client {
	path = strings.TrimPrefix(cmp.Or(path, os.Getenv("CTRBOX_SOCKET"), DefaultSocket), "unix://")
	transport := &http.Transport{
		DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, path) },
		IdleConnTimeout: 15 * time.Second, MaxIdleConnsPerHost: 16,
	}
	return OverHTTP("http://localhost", "", &http.Client{Transport: transport})
}

// OverHTTP returns a client that acts as the holder of a token. url is the daemon's, with or without "/mcp". httpClient may be nil.
func OverHTTP(url, token string, httpClient *http.Client) *Client {
	url = strings.TrimSuffix(strings.TrimRight(url, "/"), "/mcp") + "/mcp"
	return &Client{url: url, token: strings.TrimSpace(token), http: cmp.Or(httpClient, &http.Client{})}
}

// Close closes the idle connections. Sessions go on.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// dial reads past the line with which the daemon greets every client of its socket.
func dial(ctx context.Context, path string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for greeting, line := bufio.NewReader(conn), ""; !strings.HasPrefix(line, "ctrbox-relay "); {
		if line, err = greeting.ReadString('\n'); err != nil {
			_ = conn.Close()
			return nil, err
		}
	}
	return conn, nil
}

type toolReply struct {
	Result struct {
		IsError    bool
		Structured json.RawMessage `json:"structuredContent"`
		Content    []struct {
			Type, Text, MIMEType string
			Data                 []byte
		}
	}
	Error struct{ Message string }
}

// call calls a tool, and decodes its result. While an image or a layer is being built, it repeats the call.
func (c *Client) call(ctx context.Context, tool string, arguments, result any) (images []Image, _ error) {
	for {
		reply, err := c.post(ctx, tool, arguments)
		if err != nil {
			return nil, err
		}
		text := reply.Error.Message
		for _, block := range reply.Result.Content {
			if text += block.Text; block.Type == "image" {
				images = append(images, Image{block.MIMEType, block.Data})
			}
		}
		// A call that has timed out counts as an error in MCP, but has a result.
		if (!reply.Result.IsError || strings.HasPrefix(text, "{")) && reply.Result.Structured != nil {
			return images, json.Unmarshal(reply.Result.Structured, result)
		}
		if refusal := parseError(text); refusal.Code != ErrBusy || !strings.HasPrefix(refusal.Message, "still ") {
			return nil, refusal
		}
	}
}

func (c *Client) post(ctx context.Context, tool string, arguments any) (reply toolReply, _ error) {
	body, err := json.Marshal(fields{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": fields{"name": tool, "arguments": arguments}})
	if err != nil {
		return reply, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + c.token}, "Content-Type": {"application/json"}, "Accept": {"application/json"},
		"Mcp-Protocol-Version": {protocol}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {tool},
	}
	response, err := c.http.Do(request)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
	}
	switch {
	case ctx.Err() != nil:
		return reply, ctx.Err()
	case err != nil:
		return reply, &Error{Code: ErrUnavailable, Message: fmt.Sprintf("the daemon did not answer (%v); check that it runs, and that you may use it", err)}
	case json.Unmarshal(body, &reply) != nil:
		return reply, parseError(string(body))
	}
	return reply, nil
}

// fields are a tool's arguments.
type fields = map[string]any
