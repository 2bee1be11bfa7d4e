// Package hostfolder shows the user's folders in a sandbox, within what the operator offers.
//
// Open resolves a source once, by descriptor, and makes of it a mount that is attached nowhere. In that
// mount the sandbox's user stands for one user of the host, who is never root where it can write.
// Attach then puts it in a workspace.
package hostfolder

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/config"
	"ctrbox/internal/guest/layout"
)

// Offers are the folders that one caller may mount.
type Offers []config.Mount

var homeFolder = regexp.MustCompile(`^(/root|(/var)?/home/[^/]+|/Users/[^/]+)(/|$)`)

// Source returns the clean, absolute form of a source. The server has no user's home, so "~" is that in which the offer lies.
func (o Offers) Source(text string) (string, error) {
	if rest, found := strings.CutPrefix(text, "~/"); found {
		for _, offer := range o {
			if home := homeFolder.FindString(offer.Path); home != "" && within(path.Join(home, rest), offer.Path) {
				text = path.Join(home, rest)
				break
			}
		}
	}
	switch {
	case len(o) == 0:
		return "", o.refuse(text)
	case !path.IsAbs(text) || strings.ContainsRune(text, 0):
		return "", fault.New(fault.InvalidArgument, "the source %.200q is no full path; give one of these folders, or one below it: %s", text, o)
	}
	return path.Clean(text), nil
}

// Covering returns the offers under which a clean source may be mounted, or refuses it. It goes by names alone.
func (o Offers) Covering(source string, writable bool) (Offers, error) {
	covering := slices.DeleteFunc(slices.Clone(o), func(offer config.Mount) bool { return !within(source, offer.Path) })
	if len(covering) == 0 {
		return nil, o.refuse(source)
	}
	if covering = slices.DeleteFunc(covering, func(offer config.Mount) bool { return writable && !offer.Writable }); len(covering) == 0 {
		return nil, fault.New(fault.Blocked,
			"%q is on offer read-only; mount it without writable, or have the operator set writable = true in its [[mounts]] entry", source)
	}
	return covering, nil
}

func (o Offers) refuse(source string) error {
	return fault.New(fault.Blocked,
		"%.200q is not among the folders on offer (%s); the operator can list it in the setting mounts, as [[mounts]] with a path", source, o)
}

func (o Offers) String() string {
	if len(o) == 0 {
		return "none"
	}
	paths := make([]string, len(o))
	for i, offer := range o {
		paths[i] = fmt.Sprintf("%q", offer.Path)
	}
	return strings.Join(paths, ", ")
}

// Target returns a mount's place relative to the workspace. It defaults to the source's last name, and keeps clear of the taken ones.
func Target(text, source string, taken []string) (string, error) {
	if text == "" {
		text = path.Base(source)
	}
	target := strings.TrimPrefix(path.Clean(text), layout.Workspace+"/")
	if !filepath.IsLocal(target) || target == "." || strings.ContainsRune(target, 0) {
		return "", fault.New(fault.InvalidArgument, `the target %.200q is no folder below %s; give one such as "data"`, text, layout.Workspace)
	}
	for _, other := range taken {
		if within(target, other) || within(other, target) {
			return "", fault.New(fault.InvalidArgument, "the targets %q and %q overlap; give each mount a target of its own", other, target)
		}
	}
	return target, nil
}

func within(name, folder string) bool {
	return name == folder || folder == "/" || strings.HasPrefix(name, folder+"/")
}
