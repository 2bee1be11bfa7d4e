package mcp

import (
	"cmp"
	"context"
	"encoding/base64"
	"mime"
	"path"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mark3labs/mcp-go/mcp"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
)

const (
	// resourcePage stays, in base64, under the 10 MiB at which some clients drop the connection.
	resourcePage = 6 << 20
	// maxText is the largest file that is read as text, whose escapes can take more than base64 does.
	maxText = 1 << 20
	// firstWithLinks is the first version of MCP that has resource links. An older client refuses a whole reply that has one.
	firstWithLinks = "2025-06-18"
)

// handedFiles is a service that can give back the files that it has handed over.
type handedFiles interface {
	Read(owner, uri string, offset, limit int64) (content []byte, size int64, err error)
}

func (s *Server) addResources() {
	files, found := s.service.(handedFiles)
	if !found {
		return
	}
	// Each read holds a page several times over.
	slots := make(chan struct{}, 2)
	for _, form := range []string{"file:///{+path}", "ctrbox://outbox/{+path}"} {
		template := mcp.NewResourceTemplate(form, "Files that were handed over",
			mcp.WithTemplateDescription("Read one of more than 6 MiB in pages of that size, with ?offset=BYTES after its URI."))
		s.mcp.AddResourceTemplate(template, func(ctx context.Context, request mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
			state := ctx.Value(callStateKey{}).(*callState)
			state.readNext()
			slots <- struct{}{}
			defer func() { <-slots }()
			contents, err := s.readResource(ctx, files, state.caller.Owner, request.Params.URI)
			return []mcp.ResourceContents{contents}, err
		})
	}
}

func (s *Server) readResource(ctx context.Context, files handedFiles, owner, asked string) (mcp.ResourceContents, error) {
	uri, digits, paged := strings.Cut(asked, "?offset=")
	offset, err := strconv.ParseUint(cmp.Or(digits, "0"), 10, 62)
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "the offset %.40q is no number of bytes; correct it", digits)
	}
	content, size, err := files.Read(owner, uri, int64(offset), resourcePage)
	if err != nil && s.others != nil {
		if found := s.others.ReadElsewhere(ctx, owner, api.HandedRequest{URI: uri, Offset: int64(offset), Limit: resourcePage}); found != nil {
			content, size, err = found.Content, found.Size, nil
		}
	}
	switch {
	case err != nil:
		return nil, err
	case size > resourcePage && !paged:
		return nil, fault.New(fault.TooLarge, "the file has %d bytes; read it in pages of %d, by adding ?offset=0 to its URI, and so on", size, resourcePage)
	case !paged && size <= maxText && strings.HasPrefix(mediaType(uri), "text/") && utf8.Valid(content):
		return mcp.TextResourceContents{URI: asked, MIMEType: mediaType(uri), Text: string(content)}, nil
	}
	return mcp.BlobResourceContents{URI: asked, MIMEType: mediaType(uri), Blob: base64.StdEncoding.EncodeToString(content)}, nil
}

func mediaType(name string) string {
	return cmp.Or(mime.TypeByExtension(path.Ext(name)), "application/octet-stream")
}

func resourceLinks(files []api.HandedFile) (links []mcp.Content) {
	for _, file := range files {
		links = append(links, mcp.NewResourceLink(file.URI, file.Name, "", mediaType(file.Name)))
	}
	return links
}
