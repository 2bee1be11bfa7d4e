package mcp

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/internal/server/admission"
	"ctrbox/internal/server/jsonline"
)

// maxEnvelope bounds a message without its tool arguments. mcp-go decodes that part into maps, which take many times its size.
const maxEnvelope config.Size = 256 << 10

var errNotJSON = fault.New(fault.InvalidArgument, "the line is not valid JSON; send one JSON-RPC message on each line")

// message is a JSON-RPC message from a client, taken apart.
type message struct {
	// id is nil in a notification.
	id     mcp.RequestId
	method mcp.MCPMethod
	// envelope goes to mcp-go. A tool's arguments bypass it, because it would copy them several times.
	envelope, arguments []byte
}

// parseMessage takes a valid JSON object apart. Even with an error, it returns the id and the method for the refusal.
func parseMessage(text []byte) (message, error) {
	m := message{envelope: text}
	if params := jsonline.Member(text, "params"); len(params) > 0 && params[0] == '{' {
		m.arguments = jsonline.Member(params, "arguments")
	}
	if m.arguments != nil {
		start := cap(text) - cap(m.arguments) // They share memory.
		m.envelope = slices.Concat(text[:start], []byte("{}"), text[start+len(m.arguments):])
	}
	_ = json.Unmarshal(jsonline.Member(m.envelope, "id"), &m.id)
	_ = json.Unmarshal(jsonline.Member(m.envelope, "method"), &m.method)
	if len(m.envelope) > int(maxEnvelope) {
		return m, fault.New(fault.TooLarge, "apart from a tool's arguments, a message may have at most %s; send less in _meta and params", maxEnvelope)
	}
	return m, jsonline.CheckUTF8(text)
}

// refusal answers a request that mcp-go does not get to answer. A tool's call gets a result, which the model will see.
func refusal(m message, reason error) mcp.JSONRPCMessage {
	if errors.Is(reason, errNotJSON) {
		return mcp.NewJSONRPCError(m.id, mcp.PARSE_ERROR, reason.Error(), nil)
	}
	if m.method != mcp.MethodToolsCall || m.id.IsNil() {
		return mcp.NewJSONRPCError(m.id, mcp.INVALID_REQUEST, reason.Error(), nil)
	}
	result := mcp.NewToolResultError(reason.Error())
	// MCP 2026-07-28 requires this field, and older versions allow it. A line that is too long does not tell us the version.
	result.ResultType = mcp.ResultTypeComplete
	return mcp.NewJSONRPCResultResponse(m.id, result)
}

// encodeReply returns a response's JSON. A tool's result, or a file, becomes an error if the client's backlog has no room for it.
func encodeReply(response mcp.JSONRPCMessage, m message, backlog *admission.Backlog) []byte {
	encoded, _ := json.Marshal(response)
	if err := backlog.CheckRoom(len(encoded)); err != nil && (m.method == mcp.MethodToolsCall || m.method == mcp.MethodResourcesRead) {
		encoded, _ = json.Marshal(refusal(m, err))
	}
	return encoded
}

func tooLarge(limit config.Size) error {
	return fault.New(fault.TooLarge,
		"the request is larger than the limit of %s (limits.request); send less at once, such as a file in parts with append", limit)
}
