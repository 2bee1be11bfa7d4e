package images

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	goruntime "runtime"

	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/layout"
	"ctrbox/runtimes"
)

// These scripts unpack npm and pip without configuring them, and only where the image lacks them.
// Configuring the hundreds of Debian packages that npm needs would take a minute.
const (
	unpackScript = `
unpack() {
	apt-get install --download-only -- "$@"
	find ` + layout.Call + `/apt/cache/archives -name '*.deb' -print0 | xargs -0 -r -n 1 -P "$(nproc)" \
		sh -c 'dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink --exclude=./usr/share/doc -C /' sh
	ldconfig
}
cd "$(mktemp -d)"
`
	npmScript = unpackScript + `
command -v npm || unpack npm
npm pack --ignore-scripts --no-update-notifier --loglevel=error -- "$2"
mkdir "$1"
tar -xzf ./*.tgz --no-same-owner --strip-components=1 -C "$1"
`
	wheelScript = unpackScript + `
python3 -c 'import pip' 2>/dev/null || unpack python3-pip
python3 -m pip download --quiet --no-cache-dir --disable-pip-version-check --no-deps --only-binary :all: -- "$2"
unzip -q ./*.whl -d "$1"
`
)

// fetch unpacks a step's npm package and its wheel into the step's call folder.
func (b *build) fetch(ctx context.Context, step runtimes.Step, callFolder string) error {
	if len(step.Npm) > 0 {
		name, ok := step.Npm[goruntime.GOARCH]
		if !ok {
			return fault.New(fault.Unavailable,
				"the recipe of the %s image has no npm package for %s; configure an image of your own for it", b.plan.name, goruntime.GOARCH)
		}
		if err := b.download(ctx, step.Title, npmScript, name, filepath.Join(callFolder, "npm")); err != nil {
			return err
		}
	}
	if step.Wheel == "" {
		return nil
	}
	return b.download(ctx, step.Title, wheelScript, step.Wheel, filepath.Join(callFolder, "wheel"))
}

// download runs a client in a root of its own, which is thrown away, and moves its result to target.
func (b *build) download(ctx context.Context, title, script, name, target string) (err error) {
	const result = "result"
	root, err := b.open(ctx, title)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, root.Close()) }()
	if err := root.loadAptLists(ctx); err != nil {
		return err
	}
	if err := root.shell(ctx, nil, script, inCall(result), name); err != nil {
		return err
	}
	return os.Rename(filepath.Join(root.CallFolder(), result), target)
}
