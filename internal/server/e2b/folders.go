package e2b

import (
	"cmp"
	"context"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/async/retry"
	"ctrbox/internal/server/web"
)

const (
	maxEntries = 100_000
	// watchEvery is how often a stream asks its watcher for changes.
	watchEvery = 50 * time.Millisecond
)

type pathMessage struct {
	Path, Source, Destination string
	Depth                     int
	Recursive, IncludeEntry   bool
	WatcherID                 string
}

func (c *call) tree(request api.TreeRequest) (*api.TreeResult, error) {
	request.Session = c.sandbox.ID
	return web.Do(c.Exchange, request)
}

// entryOf describes a file below a folder.
func entryOf(folder string, e api.TreeEntry) object {
	full, metadata := path.Join(folder, e.Name), map[string]string{}
	for name, value := range e.Attributes {
		if key, found := strings.CutPrefix(name, metadataAttribute); found {
			metadata[key] = value
		}
	}
	kind := map[fs.FileMode]string{fs.ModeDir: "FILE_TYPE_DIRECTORY", fs.ModeSymlink: "FILE_TYPE_SYMLINK"}[e.Mode.Type()]
	entry := object{
		"name": path.Base(full), "path": full, "type": cmp.Or(kind, "FILE_TYPE_FILE"), "size": strconv.FormatInt(e.Size, 10), "mode": e.Mode.Perm(),
		"permissions": e.Mode.String(), "owner": "user", "group": "user", "modifiedTime": api.Timestamp(e.ModifiedAt), "metadata": metadata,
	}
	if e.Target != "" {
		entry["symlinkTarget"], entry["isSymlink"] = e.Target, true
	}
	return entry
}

// oneEntry does a request that answers with the entry of a path.
func (c *call) oneEntry(name string, request api.TreeRequest) (any, error) {
	found, err := c.tree(request)
	if err != nil || len(found.Entries) == 0 {
		return object{}, err
	}
	return object{"entry": entryOf(name, found.Entries[0])}, nil
}

func (c *call) stat(m pathMessage, _ *stream) (any, error) {
	return c.oneEntry(absolute(m.Path), api.TreeRequest{Operation: "stat", Path: absolute(m.Path)})
}

func (c *call) move(m pathMessage, _ *stream) (any, error) {
	return c.oneEntry(absolute(m.Destination), api.TreeRequest{Operation: "move", Path: absolute(m.Source), To: absolute(m.Destination)})
}

func (c *call) isFolder(name string) (bool, error) {
	found, err := c.tree(api.TreeRequest{Operation: "stat", Path: name})
	return err == nil && len(found.Entries) > 0 && found.Entries[0].Mode.IsDir(), err
}

func (c *call) makeFolder(m pathMessage, out *stream) (any, error) {
	if exists, _ := c.isFolder(absolute(m.Path)); exists {
		return nil, fault.New(fault.AlreadyExists, "the folder %q exists already", m.Path)
	}
	if _, err := c.file(api.FileRequest{Operation: "write", Path: absolute(m.Path), Mode: fs.ModeDir}); err != nil {
		return nil, err
	}
	return c.stat(m, out)
}

func (c *call) remove(m pathMessage, _ *stream) (any, error) {
	if _, err := c.file(api.FileRequest{Operation: "delete", Path: absolute(m.Path), Recursive: true}); !fault.Is(err, fault.NotFound) {
		return object{}, err
	}
	return object{}, nil
}

// allPages repeats a request while it has more entries.
func (c *call) allPages(request api.TreeRequest) (all []api.TreeEntry, _ error) {
	for ; len(all) < maxEntries; request.Offset = int64(len(all)) {
		page, err := c.tree(request)
		if err != nil {
			return nil, err
		}
		if all = append(all, page.Entries...); !page.More || len(page.Entries) == 0 {
			return all, nil
		}
	}
	return nil, fault.New(fault.TooLarge, "there are more than %d entries; ask for a smaller folder, or less depth", maxEntries)
}

func (c *call) listFolder(m pathMessage, _ *stream) (any, error) {
	folder := absolute(m.Path)
	if isFolder, err := c.isFolder(folder); !isFolder {
		return nil, cmp.Or(err, fault.New(fault.InvalidArgument, "%q is not a folder; read it, or list the folder that holds it", m.Path))
	}
	all, err := c.allPages(api.TreeRequest{Operation: "list", Path: folder, Depth: max(m.Depth, 1)})
	entries := make([]object, len(all))
	for i, entry := range all {
		entries[i] = entryOf(folder, entry)
	}
	return object{"entries": entries}, err
}

// A watcher's id is the agent's number, whether events come with entries, and the folder. So the server keeps nothing of it.
func (c *call) startWatcher(m pathMessage) (id string, _ error) {
	request := api.TreeRequest{Operation: "watch", Path: absolute(m.Path), Depth: 1}
	if m.Recursive {
		request.Depth = 2
	}
	started, err := c.tree(request)
	if err != nil {
		return "", err
	}
	return strconv.Itoa(started.Watcher) + " " + strconv.FormatBool(m.IncludeEntry) + " " + request.Path, nil
}

func parseWatcher(id string) (number int, withEntries bool, folder string) {
	first, rest, _ := strings.Cut(id, " ")
	second, folder, _ := strings.Cut(rest, " ")
	number, _ = strconv.Atoi(first)
	return cmp.Or(number, -1), second == "true", folder
}

func (c *call) changes(id string) ([]object, error) {
	number, withEntries, folder := parseWatcher(id)
	all, err := c.allPages(api.TreeRequest{Operation: "changes", Watcher: number})
	events := make([]object, len(all))
	for i, change := range all {
		events[i] = object{"name": change.Name, "type": "EVENT_TYPE_" + strings.ToUpper(change.Change)}
		if withEntries && !change.ModifiedAt.IsZero() {
			events[i]["entry"] = entryOf(folder, change)
		}
	}
	return events, err
}

func (c *call) createWatcher(m pathMessage, _ *stream) (any, error) {
	id, err := c.startWatcher(m)
	return object{"watcherId": id}, err
}

func (c *call) watcherEvents(m pathMessage, _ *stream) (any, error) {
	events, err := c.changes(m.WatcherID)
	return object{"events": events}, err
}

func (c *call) removeWatcher(m pathMessage, _ *stream) (any, error) {
	number, _, _ := parseWatcher(m.WatcherID)
	_, err := api.Do(context.WithoutCancel(c.R.Context()), c.Service, c.Caller, api.TreeRequest{Session: c.sandbox.ID, Operation: "unwatch", Watcher: number})
	return object{}, err
}

func (c *call) watch(m pathMessage, out *stream) (_ any, err error) {
	if m.WatcherID, err = c.startWatcher(m); err != nil {
		return nil, err
	}
	defer c.removeWatcher(m, out) //nolint:errcheck // It fails only if the sandbox has gone, or is paused.
	stop := out.keepAliveWith(object{"keepalive": object{}})
	defer stop()
	for err = out.send(object{"start": object{}}); err == nil && retry.Sleep(c.R.Context(), watchEvery); {
		var events []object
		events, err = c.changes(m.WatcherID)
		for _, one := range events {
			err = cmp.Or(err, out.send(object{"filesystem": one}))
		}
	}
	if err != nil {
		c.abortIfGone()
	}
	return nil, cmp.Or(c.R.Context().Err(), err)
}
