package e2b

import (
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
	"ctrbox/internal/server/web"
)

const (
	// home is where relative paths and commands start.
	home = layout.WorkspaceAlias
	// A file's metadata comes in headers, and is stored in extended attributes.
	metadataHeader    = "X-Metadata-"
	metadataAttribute = "e2b."
)

func absolute(name string) string {
	if rest, inHome := strings.CutPrefix(name+"/", "~/"); inHome {
		name = "./" + rest
	}
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(home, name)
}

func (c *call) file(request api.FileRequest) (*api.FileResult, error) {
	request.Session, request.Path = c.sandbox.ID, wire.EscapeName(request.Path)
	return web.Do(c.Exchange, request)
}

func (c *call) serveFile() error {
	name := c.R.URL.Query().Get("path")
	switch err := checkUser(c.R.URL.Query().Get("username")); {
	case err != nil:
		return err
	case c.R.Method == http.MethodGet:
		return c.download(absolute(name))
	case c.R.Method == http.MethodPost:
		return c.upload(name)
	}
	return fault.New(fault.InvalidArgument, "files are read with GET, and written with POST")
}

// startingWriter sets a response's headers just before its first byte, so that a refusal can still have its own.
type startingWriter struct {
	to      io.Writer
	start   func()
	started bool
}

func (w *startingWriter) Write(p []byte) (int, error) {
	if !w.started {
		w.started = true
		w.start()
	}
	return w.to.Write(p)
}

func (c *call) download(name string) error {
	// The content is the sandbox's own work, and a browser must not run it as a page of this server's.
	content := &startingWriter{to: c.Exchange, start: func() {
		c.W.Header().Set("Content-Type", "application/octet-stream")
		c.W.Header().Set("X-Content-Type-Options", "nosniff")
		c.W.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
	}}
	_, err := c.file(api.FileRequest{Operation: "read", Path: name, Sink: content})
	if err != nil && content.started {
		panic(http.ErrAbortHandler) // A part must not pass for the whole.
	}
	return err
}

// upload takes one file as the body, or any number as a form's parts.
func (c *call) upload(named string) error {
	body, written := c.Body(), []object{}
	if disk := bytesOf(c.sandbox.Resources.Disk); c.R.ContentLength > disk {
		return statusError{http.StatusInsufficientStorage, "the upload is larger than the sandbox's disk of " + c.sandbox.Resources.Disk}
	}
	if c.R.Header.Get("Content-Encoding") == "gzip" {
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return fault.New(fault.InvalidArgument, "the body is not gzip (%v); correct it or Content-Encoding", err)
		}
		body = unzipped
	}
	next := func() (string, io.Reader, error) {
		if len(written) > 0 {
			return "", nil, io.EOF
		}
		return named, body, nil
	}
	if kind, parameters, _ := mime.ParseMediaType(c.R.Header.Get("Content-Type")); kind == "multipart/form-data" {
		next = fileParts(multipart.NewReader(body, parameters["boundary"]), named)
	}
	for {
		name, content, err := next()
		if errors.Is(err, io.EOF) {
			c.SendJSON(http.StatusOK, written)
			return nil
		} else if err != nil {
			return brokenUpload(err)
		}
		one, err := c.write(name, content)
		if err != nil {
			return err
		}
		written = append(written, one)
	}
}

func brokenUpload(err error) error {
	if fault.Known(err) {
		return err
	}
	return fault.New(fault.InvalidArgument, "the upload is cut off or damaged (%v); send it again", err)
}

func fileParts(form *multipart.Reader, named string) func() (string, io.Reader, error) {
	return func() (string, io.Reader, error) {
		for {
			part, err := form.NextPart()
			if err != nil {
				return "", nil, err
			}
			// Part.FileName would drop the folders.
			if _, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition")); disposition["name"] == "file" {
				return cmp.Or(named, disposition["filename"]), part, nil
			}
		}
	}
}

func (c *call) write(name string, content io.Reader) (object, error) {
	if name == "" {
		return nil, fault.New(fault.InvalidArgument, "the path is missing; give it in the URL, or as a part's file name")
	}
	name = absolute(name)
	metadata, attributes := map[string]string{}, map[string]string{}
	for header, values := range c.R.Header {
		if key, found := strings.CutPrefix(header, metadataHeader); found {
			metadata[strings.ToLower(key)], attributes[metadataAttribute+strings.ToLower(key)] = values[0], values[0]
		}
	}
	// The pipe ends the engine's reading with this request, and keeps the body's own error.
	source, sink := io.Pipe()
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(sink, content)
		copied <- err
		_ = sink.CloseWithError(err)
	}()
	_, err := c.file(api.FileRequest{Operation: "write", Path: name, Source: source, Attributes: attributes})
	_ = source.Close()
	if unread := <-copied; unread != nil && !errors.Is(unread, io.ErrClosedPipe) {
		return nil, brokenUpload(unread)
	} else if fault.Is(err, fault.TooLarge) {
		return nil, statusError{http.StatusInsufficientStorage, web.FaultOf(err).Message}
	}
	return object{"name": path.Base(name), "type": "file", "path": name, "metadata": metadata}, err
}
