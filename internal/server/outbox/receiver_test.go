package outbox

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

// receive feeds a receiver one byte at a time, and returns what is below a folder of its own afterwards.
func receive(t *testing.T, stream string) (made []string, failed bool) {
	t.Setenv("SUDO_UID", "")
	top, _ := filepath.EvalSymlinks(t.TempDir())
	r := &receiver{service: ForPerson(nil, top+"/out")}
	_, _ = io.Copy(r, iotest.OneByteReader(strings.NewReader(`{"Budget": 1000000}`+"\n"+stream)))
	_, failure := r.finish(true)
	_ = filepath.Walk(top, func(path string, info os.FileInfo, _ error) error {
		if content, _ := os.ReadFile(path); !info.IsDir() {
			made = append(made, info.Name()+"="+string(content))
		}
		return nil
	})
	return made, failure != nil
}

func parcel(name string, size int) string {
	return fmt.Sprintf("{\"Name\": %q, \"Size\": %d}\n", name, size)
}

func TestASandboxThatLiesLeavesNoFile(t *testing.T) {
	honest := `{"Files": 2, "Bytes": 4}` + "\n" + parcel("a", 2) + "1\n"
	if made, failed := receive(t, honest+parcel("d/b", 2)+"{\n"); failed || fmt.Sprint(made) != "[a=1\n b={\n]" {
		t.Fatalf("an honest stream gave %q", made)
	}
	for _, rest := range []string{
		parcel("../x", 0), parcel("../../x", 0), parcel("/x", 0), parcel(".", 0), parcel("", 0), parcel("a", 0), parcel("a/x", 0), parcel("b", -1),
		parcel("b", 3) + "123", parcel("b", 2) + "1", parcel("b", 0) + parcel("c", 0), parcel(strings.Repeat("d/", 100)+"x", 0),
		"", "text\n", strings.Repeat("x", maxLine+1),
	} {
		if made, failed := receive(t, honest+rest); !failed || made != nil {
			t.Errorf("%.60q gave %q", rest, made)
		}
	}
}
