package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
)

func cpCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "cp SOURCE TARGET",
		Short: "Copy a file or a folder between the host and a session",
		Long: `Copy a file or a folder between the host and a session. The session's side is SESSION:PATH,
where PATH is relative to the workspace. As with cp, a target that is a folder gets the source inside it,
and a source that ends in "/." gives its content. Symlinks and special files inside a folder are left out.`,
		Example: "  ctrbox cp data.csv analysis:\n  ctrbox cp analysis:plots .",
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			fromSession, from := splitSessionPath(args[0])
			toSession, to := splitSessionPath(args[1])
			if (fromSession == "") == (toSession == "") {
				return errors.New("exactly one side must be SESSION:PATH; write ./name for a host file with a colon in its name")
			}
			c := copier{app: a, session: fromSession + toSession}
			if toSession != "" {
				return c.upload(command.Context(), from, to)
			}
			return c.download(command.Context(), from, to)
		},
	}
}

// splitSessionPath splits SESSION:PATH. For a host path, session is empty. A session's name has no slash.
func splitSessionPath(argument string) (session, file string) {
	session, file, found := strings.Cut(argument, ":")
	if !found || session == "" || strings.Contains(session, "/") {
		return "", argument
	}
	if file == "" {
		file = "."
	}
	// A name that is valid UTF-8 may come from a listing, and so be escaped already.
	if !utf8.ValidString(file) {
		file = wire.EscapeName(file)
	}
	return session, file
}

type copier struct {
	app     *app
	session string
}

func (c copier) do(ctx context.Context, request api.FileRequest) (*api.FileResult, error) {
	request.Session = c.session
	return ask(ctx, c.app, request)
}

func (c copier) isFolder(ctx context.Context, file string) (bool, error) {
	result, err := c.do(ctx, api.FileRequest{Operation: "list", Path: file, Limit: new(int64(1))})
	return err == nil && result.Mode.IsDir(), err
}

func reportSkipped(name string) {
	fmt.Fprintf(stderr, "ctrbox: left out %q, which is neither a regular file nor a folder\n", name)
}

func (c copier) upload(ctx context.Context, from, to string) error {
	name := filepath.Base(from)
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return fmt.Errorf("%w; check the path", err)
	}
	intoFolder, err := c.isFolder(ctx, to)
	if err != nil && !fault.Is(err, fault.NotFound) {
		return err
	}
	if intoFolder && name != ".." || strings.HasSuffix(to, "/") {
		to = path.Join(to, wire.EscapeName(name))
	}
	return filepath.WalkDir(from, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		relative, _ := filepath.Rel(from, file)
		request := api.FileRequest{Operation: "write", Path: path.Join(to, wire.EscapeName(filepath.ToSlash(relative))), Mode: fs.ModeDir}
		switch {
		case entry.IsDir():
			_, err = c.do(ctx, request)
		case entry.Type().IsRegular():
			err = c.uploadFile(ctx, file, request)
		default:
			reportSkipped(file)
		}
		return err
	})
}

func (c copier) uploadFile(ctx context.Context, from string, request api.FileRequest) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	request.Source, request.Mode = file, info.Mode().Perm()|0o600
	_, err = c.do(ctx, request)
	return err
}

// download writes through os.Root, since the names come from the sandbox.
func (c copier) download(ctx context.Context, from, to string) error {
	isFolder, err := c.isFolder(ctx, from)
	if err != nil {
		return err
	}
	parent, name := filepath.Dir(filepath.Clean(to)), filepath.Base(to)
	if info, err := os.Stat(to); err == nil && info.IsDir() || strings.HasSuffix(to, "/") {
		parent, name = to, wire.UnescapeName(path.Base(from))
	}
	if isFolder {
		parent = filepath.Join(parent, name)
	}
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(parent)
	if err != nil {
		return err
	}
	defer root.Close()
	if !isFolder {
		return c.downloadFile(ctx, from, root, name)
	}
	return c.downloadFolder(ctx, from, root)
}

func (c copier) downloadFolder(ctx context.Context, from string, root *os.Root) error {
	for offset, more := int64(0), true; more; {
		page, err := c.do(ctx, api.FileRequest{Operation: "list", Path: from, Recursive: true, Offset: offset, Limit: new(int64(2000))})
		if err != nil {
			return err
		}
		for _, entry := range page.Data.([]api.FileEntry) {
			switch entry.Type {
			case "directory":
				err = root.MkdirAll(wire.UnescapeName(entry.Name), 0o755)
			case "file":
				err = c.downloadFile(ctx, path.Join(from, entry.Name), root, wire.UnescapeName(entry.Name))
			default:
				reportSkipped(entry.Name)
			}
			if err != nil {
				return err
			}
		}
		offset, more = page.NextOffset, page.NextOffset > 0
	}
	return nil
}

// downloadFile replaces a file only once the new one is whole. From the mode, it copies only the execute bit.
func (c copier) downloadFile(ctx context.Context, from string, root *os.Root, to string) error {
	scratch := filepath.Join(filepath.Dir(to), ".ctrbox-"+rand.Text())
	file, err := root.OpenFile(scratch, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	result, err := c.do(ctx, api.FileRequest{Operation: "read", Path: from, Sink: file})
	if info, unknown := file.Stat(); err == nil && unknown == nil && result.Mode&0o100 == 0 {
		err = file.Chmod(info.Mode() &^ 0o111)
	}
	if err = errors.Join(err, file.Close()); err == nil {
		return root.Rename(scratch, to)
	}
	return errors.Join(err, root.Remove(scratch))
}
