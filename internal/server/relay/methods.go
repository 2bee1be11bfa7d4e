package relay

import (
	"context"

	"ctrbox/internal/api"
)

var _ api.Commands = (*Client)(nil)

// Execute relays api.Service's.
func (c *Client) Execute(ctx context.Context, request api.ExecuteRequest) (*api.ExecuteResult, error) {
	return call[api.ExecuteResult](ctx, c, "Execute", request)
}

// Session relays api.Service's.
func (c *Client) Session(ctx context.Context, request api.SessionRequest) (*api.SessionResult, error) {
	result, err := call[api.SessionResult](ctx, c, "Session", request)
	if err != nil {
		return result, err
	}
	if _, many := result.Data.([]any); many {
		return result, retype[[]api.Session](&result.Data)
	}
	return result, retype[*api.Session](&result.Data)
}

// Install relays api.Service's.
func (c *Client) Install(ctx context.Context, request api.InstallRequest) (*api.InstallResult, error) {
	return call[api.InstallResult](ctx, c, "Install", request)
}

// File relays api.Service's.
func (c *Client) File(ctx context.Context, request api.FileRequest) (*api.FileResult, error) {
	result, err := call[api.FileResult](ctx, c, "File", request)
	if err != nil {
		return result, err
	}
	if _, many := result.Data.([]any); many {
		err = retype[[]api.FileEntry](&result.Data)
	}
	return result, err
}

// Inspect relays api.Service's.
func (c *Client) Inspect(ctx context.Context, request api.InspectRequest) (*api.InspectResult, error) {
	return call[api.InspectResult](ctx, c, "Inspect", request)
}

// Security relays api.Service's.
func (c *Client) Security(ctx context.Context, request api.SecurityRequest) (*api.SecurityResult, error) {
	return call[api.SecurityResult](ctx, c, "Security", request)
}

// Audit relays api.Commands'.
func (c *Client) Audit(ctx context.Context, request api.AuditRequest) (*api.AuditResult, error) {
	return call[api.AuditResult](ctx, c, "Audit", request)
}

// Image relays api.Commands'.
func (c *Client) Image(ctx context.Context, request api.ImageRequest) (*api.ImageResult, error) {
	return call[api.ImageResult](ctx, c, "Image", request)
}

// Cache relays api.Commands'.
func (c *Client) Cache(ctx context.Context, request api.CacheRequest) (*api.CacheResult, error) {
	return call[api.CacheResult](ctx, c, "Cache", request)
}

// retype gives a field of type any, which arrives as maps and lists, the type that the engine gave it.
func retype[T any](field *any) error {
	if *field == nil {
		return nil
	}
	var typed T
	encoded, err := encoding.Marshal(*field)
	if err == nil {
		err = decoding.Unmarshal(encoded, &typed)
	}
	*field = typed
	return unreadable(err)
}
