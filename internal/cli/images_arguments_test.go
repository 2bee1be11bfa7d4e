package cli

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ctrbox/internal/api/fault"
)

func TestImagesRefusesBadArgumentsBeforeConnecting(t *testing.T) {
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{
		"build python cobol": `no image "cobol"; choose from python`,
		"export cobol -o x":  `no image "cobol"`,
		"export python":      "give -o FILE",
	} {
		command := imagesCommand(&app{configFile: "no such file"})
		command.SetArgs(strings.Fields(args))
		command.SilenceUsage, command.SilenceErrors = true, true
		if err := command.Execute(); !fault.Is(err, fault.InvalidArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestFailedExportKeepsTheOldArchive(t *testing.T) {
	folder := t.TempDir()
	path, cut := filepath.Join(folder, "images.tar"), errors.New("cut off")
	outcomes := map[string]error{"half": cut}
	for _, text := range []string{"whole", "half"} {
		outcome := outcomes[text]
		err := writeArchive(path, func(w io.Writer) error {
			_, err := io.WriteString(w, text)
			return errors.Join(err, outcome)
		})
		if !errors.Is(err, outcome) {
			t.Errorf("writing %q: %v", text, err)
		}
	}
	text, _ := os.ReadFile(path)
	if entries, _ := os.ReadDir(folder); string(text) != "whole" || len(entries) != 1 {
		t.Errorf("the archive holds %q, and its folder %v", text, entries)
	}
}
