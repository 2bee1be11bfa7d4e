package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/api/stored"
	"ctrbox/runtimes"
)

// Failed turns an error into a check. A fault's message has its cause before a semicolon, and its remedy after.
func Failed(name string, err error) Check {
	message := err.Error()
	if known, is := errors.AsType[*fault.Error](err); is {
		message = known.Message
	}
	detail, remedy, found := strings.Cut(message, "; ")
	if !found {
		remedy = "repeat this with LOG_LEVEL=debug, and read the log"
	}
	return Check{name, Fault, detail, remedy}
}

// Images checks which languages' images are built.
func Images(ready []stored.Image) Check {
	var built, missing []string
	for _, image := range ready {
		built = append(built, image.Name)
	}
	for _, name := range runtimes.Names(runtimes.Languages()) {
		if !slices.Contains(built, name) {
			missing = append(missing, name)
		}
	}
	switch {
	case len(built) == 0:
		return Check{"images", Fault, "none is built", "run `ctrbox images build`, or bring some with `ctrbox images import`"}
	case len(missing) > 0:
		return Check{"images", Warning, strings.Join(built, ", ") + "; a first call in another language waits minutes for its image",
			"run `ctrbox images build " + strings.Join(missing, " ") + "`"}
	}
	return ok("images", "%s", strings.Join(built, ", "))
}

// oldAfter is the age at which an image has probably missed security updates.
const oldAfter = 90 * 24 * time.Hour

// Toolchains warns of old images, and of a Node.js that is Debian's. It passes over the operator's own images, which ctrbox cannot update.
func Toolchains(ready []stored.Image, now time.Time) []Check {
	var checks []Check
	var old []string
	for _, image := range ready {
		if !strings.HasPrefix(image.Ref, "localhost/ctrbox/"+image.Name+":") {
			continue
		}
		if age := now.Sub(cmp.Or(image.Built, image.Created)); age > oldAfter {
			old = append(old, fmt.Sprintf("%s (%d days)", image.Name, age/(24*time.Hour)))
		}
		if image.Name == "javascript" && !strings.HasPrefix(image.Version, "v"+runtimes.NodeMajor+".") {
			checks = append(checks, Check{"Node.js", Warning,
				fmt.Sprintf("%s is Debian's, as conda-forge did not supply Node.js %s; current packages may fail on it", image.Version, runtimes.NodeMajor),
				"check that this host reaches conda-forge, or set CTRBOX_CONDA_MIRROR to a mirror that has it for this architecture; " +
					"then run `ctrbox images update`"})
		}
	}
	if old != nil {
		checks = append(checks, Check{"image age", Warning, "old: " + strings.Join(old, ", "), "run `ctrbox images update`"})
	}
	return checks
}

// probe prints what the kernel says of its own process. Every image has Bash.
const probe = `echo written >file && read -r word <file && echo "$word $EUID"; while read -r line; do echo "$line"; done </proc/self/status`

// Run runs code in a session, which exercises a disk, the limits and the seccomp filter. It then removes the session.
func Run(ctx context.Context, service api.Service, caller api.Caller, image string) Check {
	const name = "run"
	runtime, session := runtimes.Find(image), "doctor-"+strings.ToLower(rand.Text()[:8])
	_, err := api.Do(ctx, service, caller, api.SessionRequest{
		Action: "create", Name: session, Language: runtime.Language, ML: runtime.Name != runtime.Language, TTL: new(int64(300)),
	})
	if err != nil {
		return Failed(name, err)
	}
	ran, err := api.Do(ctx, service, caller, api.ExecuteRequest{Session: session, Language: "bash", Code: probe})
	_, removal := api.Do(context.WithoutCancel(ctx), service, caller, api.SessionRequest{Action: "destroy", Name: session})
	if err := errors.Join(err, removal); err != nil {
		return Failed(name, err)
	}
	for _, want := range []string{"written 1000\n", "CapEff:\t0000000000000000\n", "NoNewPrivs:\t1\n", "Seccomp:\t2\n"} {
		if !strings.Contains(ran.Stdout, want) {
			return Check{name, Fault, fmt.Sprintf("the sandbox did not print %q (%.200s)", want, ran.Stderr+strings.Join(ran.Notes, " ")),
				"check that containerd starts an unmodified runc, and that the image has Bash"}
		}
	}
	return ok(name, "a %s session ran as uid 1000, with its limits, seccomp and no capabilities", image)
}
