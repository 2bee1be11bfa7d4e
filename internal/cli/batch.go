package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/internal/server/arguments"
	"ctrbox/internal/server/jsonline"
)

// batchWindow is how many results may wait for a slower, earlier one.
const batchWindow = 256

// batchLine is one line of output: a result, or why there is none.
type batchLine struct {
	ID json.RawMessage `json:"id"`
	printedResult
	Error string `json:"error,omitempty"`
}

// batch runs lines of arguments, and prints their results in the same order.
type batch struct {
	service api.Service
	limits  config.Limits
	slots   chan struct{}
	results chan chan batchLine
}

func runBatch(command *cobra.Command, a *app, jobs int, args []string) error {
	input := os.Stdin
	switch {
	case len(args) > 1 || jobs < 0:
		return errors.New("--batch takes at most one file, and a positive number of --jobs")
	case len(args) == 1 && args[0] != "-":
		var err error
		if input, err = os.Open(args[0]); err != nil {
			return err
		}
		defer input.Close()
	}
	for _, name := range []string{"language", "code", "session", "ml", "with", "timeout", "file", "env", "mount", "memory", "cpus", "pids"} {
		if command.Flags().Changed(name) {
			return errors.New("--" + name + " does not go with --batch; put it in each line")
		}
	}
	service, err := a.service(command.Context(), api.Batch)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(command.Context())
	b := &batch{service: service, limits: a.limits, slots: make(chan struct{}, cmp.Or(jobs, runtime.NumCPU())), results: make(chan chan batchLine, batchWindow)}
	defer b.awaitCalls()
	defer cancel()
	unread := make(chan error, 1)
	go func() { unread <- b.read(ctx, config.TextReader(input)) }()
	if err := b.print(ctx); err != nil {
		return err
	}
	return <-unread
}

func (b *batch) awaitCalls() {
	for range cap(b.slots) {
		b.slots <- struct{}{}
	}
}

func (b *batch) read(ctx context.Context, input io.Reader) error {
	defer close(b.results)
	for lines := jsonline.NewReader(input, int(b.limits.Request)); ; {
		line, err := lines.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		result := make(chan batchLine, 1)
		b.results <- result
		b.slots <- struct{}{}
		finish := b.submit(ctx, line)
		go func() {
			result <- finish()
			<-b.slots
		}()
	}
}

// submit gives a line's call its place in line. The returned function waits for its result.
func (b *batch) submit(ctx context.Context, line jsonline.Line) func() batchLine {
	id, request, err := b.decode(line)
	if err != nil {
		return func() batchLine { return batchLine{ID: id, Error: err.Error()} }
	}
	pending := api.Submit(ctx, b.service, terminalUser, request)
	return func() batchLine {
		result, err := pending()
		if err != nil {
			return batchLine{ID: id, Error: err.Error()}
		}
		return batchLine{ID: id, printedResult: withImages(result)}
	}
}

func (b *batch) decode(line jsonline.Line) (id json.RawMessage, request api.ExecuteRequest, err error) {
	if !json.Valid(line.Text) {
		return nil, request, fault.New(fault.InvalidArgument,
			"the line is not valid JSON (%v); put one whole object on each line, as `jq -c '.[]'` does for an array", json.Unmarshal(line.Text, new(struct{})))
	}
	if id = jsonline.Member(line.Text, "id"); !utf8.Valid(id) {
		id = nil
	}
	if line.TooLong {
		err = fault.New(fault.TooLarge, "the line is longer than the limit of %s (limits.request); send less", b.limits.Request)
	} else if err = jsonline.CheckUTF8(line.Text); err == nil {
		err = arguments.Decode(line.Text, &request, b.limits, "id")
	}
	// The id is copied, or it would keep the whole line in memory while the result waits for earlier ones.
	return bytes.Clone(id), request, err
}

// print fails with exitOwnFailure if ctrbox refused a line. What a program did is a result.
func (b *batch) print(ctx context.Context) (failed error) {
	output := json.NewEncoder(stdout)
	output.SetEscapeHTML(false)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case result, more := <-b.results:
			if !more {
				return failed
			}
			line := <-result
			if err := output.Encode(line); err != nil {
				return err
			}
			if line.Error != "" {
				failed = exitCode(exitOwnFailure)
			}
		}
	}
}
