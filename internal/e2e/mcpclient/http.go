package mcpclient

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"

	"ctrbox/internal/server/jsonline"
)

// OverHTTP talks to a Streamable HTTP endpoint. A refusal by the transport arrives as a JSON-RPC error. CloseInput drops every connection.
func OverHTTP(client *http.Client, url, token string) *Client {
	output, answers := io.Pipe()
	t := &transport{client: client, url: url, token: token, answers: answers}
	t.ctx, t.drop = context.WithCancel(context.Background())
	return New(t, output)
}

// transport posts each line that is written to it.
type transport struct {
	client     *http.Client
	url, token string
	answers    *io.PipeWriter
	ctx        context.Context //nolint:containedctx // It ends with Close.
	drop       context.CancelFunc

	mu      sync.Mutex
	session string
}

func (t *transport) Close() error {
	t.drop()
	return t.answers.Close()
}

func (t *transport) Write(line []byte) (int, error) {
	go func(message []byte) {
		if err := t.post(message); err != nil {
			_, _ = fmt.Fprintf(t.answers, `{"id":%s,"error":{"code":-1,"message":%q}}`+"\n", jsonline.Member(message, "id"), err.Error())
		}
	}(bytes.Clone(line))
	return len(line), nil
}

func (t *transport) post(message []byte) error {
	request, err := http.NewRequestWithContext(t.ctx, http.MethodPost, t.url, bytes.NewReader(message))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + t.token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	t.mu.Lock()
	if t.session != "" {
		request.Header.Set("Mcp-Session-Id", t.session)
	}
	t.mu.Unlock()
	response, err := t.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if session := response.Header.Get("Mcp-Session-Id"); session != "" {
		t.mu.Lock()
		t.session = session
		t.mu.Unlock()
	}
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(body))
	}
	for line := range bytes.Lines(body) {
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("data:"))); bytes.HasPrefix(line, []byte("{")) {
			_, _ = t.answers.Write(append(line, '\n'))
		}
	}
	return nil
}
