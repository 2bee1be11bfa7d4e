// Package mcp offers an api.Service as MCP tools. It is the only package that speaks MCP.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"go.uber.org/zap"

	"ctrbox/internal/api"
	"ctrbox/internal/api/version"
	"ctrbox/internal/config"
	"ctrbox/internal/server/admission"
	"ctrbox/internal/server/arguments"
)

const (
	// patience is how long a call waits for a build or a queue. It is under the 60 s after which clients may give up.
	patience       = 50 * time.Second
	heartbeatEvery = 5 * time.Second
)

// tool is one entry of the catalog.
type tool struct {
	name, title, description string
	// destructive tools can change or delete a session's data. The others only read.
	destructive bool
	// openWorld tools may reach package registries, or the hosts that the operator allows.
	openWorld bool

	input, output *arguments.Schema
	decode        func(arguments []byte, limits config.Limits) (request any, err error)
	// failed, if set, gives the result of a refusal, for a tool whose schema has "success".
	failed func(reason string) any
}

// define fills in a tool's description, schemas and decoder from its name and the type of its request.
func define[In api.Request[Out], Out any](t tool, failed func(string) *Out) tool {
	t.description = describe(t.name)
	t.input, t.output = arguments.SchemaOf(reflect.TypeFor[In]()), arguments.SchemaOf(reflect.TypeFor[Out]())
	t.decode = func(raw []byte, limits config.Limits) (any, error) {
		var request In
		err := arguments.Decode(raw, &request, limits)
		return request, err
	}
	if failed != nil {
		t.failed = func(reason string) any { return failed(reason) }
	}
	return t
}

// Server answers MCP messages for any number of clients.
type Server struct {
	mcp     *server.MCPServer
	service api.Service
	limits  config.Limits
	log     *zap.Logger
	// others is nil outside a cluster.
	others OtherReplicas
}

// OtherReplicas may have received a client's earlier requests, since a load balancer can send each to another replica.
type OtherReplicas interface {
	CancelElsewhere(ctx context.Context, owner, session string, message []byte)
	// ReadElsewhere returns nil if none has the file.
	ReadElsewhere(ctx context.Context, owner string, request api.HandedRequest) *api.HandedResult
}

// NewServer returns a server whose tools call the service.
func NewServer(service api.Service, limits config.Limits, log *zap.Logger) *Server {
	s := &Server{service: service, limits: limits, log: log}
	s.mcp = server.NewMCPServer("ctrbox", version.Version, server.WithToolCapabilities(false),
		server.WithInstructions(describe("instructions")), server.WithRecovery())
	for _, t := range catalog() {
		input, _ := json.Marshal(t.input)
		output, _ := json.Marshal(t.output)
		s.mcp.AddTool(mcp.Tool{
			Name: t.name, Title: t.title, Description: t.description, RawInputSchema: input, RawOutputSchema: output,
			// Without this, Claude Code moves a result of more than 50,000 characters to a file.
			Meta: mcp.NewMetaFromMap(map[string]any{"anthropic/maxResultSizeChars": api.MaxReplyBytes / 2}),
			Annotations: mcp.ToolAnnotation{
				Title: t.title, ReadOnlyHint: new(!t.destructive), DestructiveHint: new(t.destructive),
				IdempotentHint: new(!t.destructive), OpenWorldHint: new(t.openWorld),
			},
		}, func(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return s.handle(ctx, t, request)
		})
	}
	s.addResources()
	return s
}

func (s *Server) handle(ctx context.Context, t tool, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	state := ctx.Value(callStateKey{}).(*callState)
	caller := state.caller
	caller.Patience, caller.Since = patience, time.Now()
	if meta := request.Params.Meta; meta != nil && meta.ProgressToken != nil {
		var stop func()
		caller.Progress, stop = s.reportProgress(ctx, meta.ProgressToken)
		defer stop()
	}
	var result any
	decoded, err := t.decode(state.arguments, s.limits)
	state.arguments = nil // Only the decoded request has to stay in memory during the call.
	if err = cmp.Or(ctx.Err(), err); err == nil {
		pending := s.service.Submit(ctx, caller, decoded)
		state.readNext()
		result, err = pending()
	}
	s.log.Debug("answered a call", zap.String("tool", t.name), zap.Duration("took", time.Since(caller.Since)), zap.Bool("refused", err != nil))
	state.cancelled = ctx.Err() != nil && !errors.Is(context.Cause(ctx), api.ErrDetached)
	if err == nil {
		return toolResult(result, state.version >= firstWithLinks)
	}
	if ctx.Err() != nil {
		err = admission.ErrCutOff
	}
	refusal := mcp.NewToolResultError(err.Error())
	if t.failed != nil {
		refusal.StructuredContent = t.failed(err.Error())
	}
	return refusal, nil
}

// toolResult returns a result both as structured content and as text, because some clients show only one of the two.
func toolResult(result any, withLinks bool) (*mcp.CallToolResult, error) {
	reply := &mcp.CallToolResult{}
	var images []api.Image
	var files []api.HandedFile
	switch typed := result.(type) {
	case *api.ExecuteResult:
		// Claude Code cuts an error's text short, so its notes go first.
		if images, files, reply.IsError = typed.Images, typed.Files, typed.TimedOut; reply.IsError {
			result = struct {
				Notes []string `json:"notes"`
				*api.ExecuteResult
			}{typed.Notes, typed}
		}
	case *api.FileResult:
		images, files = typed.Images, typed.Files
	}
	encoded, err := api.Encode(result)
	if err != nil {
		return nil, err
	}
	reply.RawStructuredContent, reply.Content = encoded, []mcp.Content{mcp.NewTextContent(string(encoded))}
	for _, image := range images {
		reply.Content = append(reply.Content, mcp.NewImageContent(image.Base64, image.MIMEType))
	}
	if withLinks {
		reply.Content = append(reply.Content, resourceLinks(files)...)
	}
	return reply, nil
}

// reportProgress sends each step as a notification. It repeats the last one, because some clients time out without progress.
func (s *Server) reportProgress(ctx context.Context, token mcp.ProgressToken) (report func(string), stop func()) {
	var mu sync.Mutex
	var heartbeat *time.Timer
	count, latest, stopped := 0, "Working", false
	report = func(step string) {
		mu.Lock()
		defer mu.Unlock()
		if stopped {
			return
		}
		if count++; step != "" {
			latest = step
		}
		heartbeat.Reset(heartbeatEvery)
		_ = s.mcp.SendNotificationToClient(ctx, "notifications/progress", map[string]any{"progressToken": token, "progress": count, "message": latest})
	}
	mu.Lock()
	defer mu.Unlock()
	heartbeat = time.AfterFunc(heartbeatEvery, func() { report("") })
	return report, func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		heartbeat.Stop()
	}
}
