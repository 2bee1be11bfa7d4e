package outbox

import (
	"cmp"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/sys/rights"
)

const defaultFolder = "~/ctrbox-out"

// ForPerson stores files for whoever has started this process, through sudo too. folder, if not empty, replaces the server's setting outbox.
func ForPerson(service api.Service, folder string) *Service {
	return &Service{Service: service, store: &personal{folder: folder}, reserved: map[string]int64{}}
}

type personal struct {
	folder string
	// handed maps the folder of each handover to its outbox. No other file is served as a resource.
	handed sync.Map
}

func (p *personal) isNamed() bool { return p.folder != "" }

func (p *personal) open(_ string, terms api.HandoverTerms) (*box, error) {
	b := &box{path: cmp.Or(p.folder, terms.Outbox, defaultFolder)}
	home, as, err := person()
	if rest, inHome := strings.CutPrefix(b.path, "~/"); inHome && err == nil {
		// The way to a home is the host's own business, and often has a link in it.
		home, err = filepath.EvalSymlinks(home)
		b.path = filepath.Join(home, rest)
	}
	if b.path, b.as = filepath.Clean(b.path), as; err != nil || !filepath.IsAbs(b.path) {
		return nil, fault.Wrap(err, fault.Unavailable, "the outbox %q cannot be found; give a full path in the setting outbox", b.path)
	}
	b.remedy = "have the user delete files in " + b.path + ", or raise limits.outbox"
	for _, offer := range terms.Writable {
		resolved, _ := filepath.EvalSymlinks(offer)
		if inside, err := filepath.Rel(cmp.Or(resolved, offer), b.path); err == nil && filepath.IsLocal(inside) {
			return nil, fault.New(fault.Blocked, "the outbox %q lies in %q, where sandboxes may write; name another folder in the setting outbox", b.path, offer)
		}
	}
	return b, nil
}

// person returns the home of whoever has started this process, and a way to work with their rights.
func person() (home string, as func(func() error) error, _ error) {
	uid, throughSudo := rights.SudoUser()
	if !throughSudo {
		if home = os.Getenv("HOME"); home == "" {
			self, _ := user.Current()
			home = cmp.Or(self, &user.User{}).HomeDir
		}
		return home, asSelf, nil
	}
	known, err := user.LookupId(strconv.Itoa(int(uid)))
	if err != nil {
		return "", nil, err
	}
	ids, _ := known.GroupIds()
	var groups []uint32
	for _, text := range append([]string{known.Gid}, ids...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return "", nil, err
		}
		groups = append(groups, uint32(id))
	}
	return known.HomeDir, func(work func() error) error { return rights.As(uid, groups[0], groups, work) }, nil
}

func (p *personal) describe(b *box, name string, file *api.HandedFile) {
	folder, _, _ := strings.Cut(name, "/")
	p.handed.Store(filepath.Join(b.path, folder), b)
	file.Path = filepath.Join(b.path, name)
	file.URI = (&url.URL{Scheme: "file", Path: file.Path}).String()
}

func (p *personal) find(_, uri string) (*box, string) {
	address, err := url.Parse(uri)
	if err != nil || address.Scheme != "file" {
		return nil, ""
	}
	file := filepath.Clean(address.Path)
	for folder := file; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if known, found := p.handed.Load(folder); found {
			return known.(*box), strings.TrimPrefix(file, known.(*box).path+"/")
		}
	}
	return nil, ""
}
