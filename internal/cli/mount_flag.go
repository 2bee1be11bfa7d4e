package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"ctrbox/internal/api"
)

const mountUsage = "show a folder that the settings offer in the workspace: SOURCE[:TARGET][:rw]"

// parseMounts reads each SOURCE[:TARGET][:ro|:rw]. A folder whose own name has a colon is taken whole.
func parseMounts(texts []string) (mounts []api.Mount, _ error) {
	for _, text := range texts {
		var mount api.Mount
		mount.Source, mount.Writable = strings.CutSuffix(strings.TrimSuffix(text, ":ro"), ":rw")
		if _, err := os.Stat(mount.Source); err != nil {
			if colon := strings.LastIndexByte(mount.Source, ':'); colon >= 0 {
				mount.Source, mount.Target = mount.Source[:colon], mount.Source[colon+1:]
			}
		}
		if mount.Source == "" {
			return nil, fmt.Errorf("--mount %q names no folder; write SOURCE[:TARGET][:rw]", text)
		}
		// A shell leaves "~" alone after "=", and the server knows what it means.
		if !strings.HasPrefix(mount.Source, "~/") {
			var err error
			if mount.Source, err = filepath.Abs(mount.Source); err != nil {
				return nil, fmt.Errorf("--mount %q: %w; give the full path", text, err)
			}
		}
		mounts = append(mounts, mount)
	}
	return mounts, nil
}
