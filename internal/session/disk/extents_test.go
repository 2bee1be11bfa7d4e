package disk

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestCopyKeepsEveryByteAndEveryHole(t *testing.T) {
	folder := t.TempDir()
	source, _ := os.Create(filepath.Join(folder, "source"))
	target, _ := os.Create(filepath.Join(folder, "target"))
	defer source.Close()
	defer target.Close()
	// The last extent ends off every alignment that direct IO could ask for.
	for offset, length := range map[int64]int{0: 10, 1 << 20: 3*pieceBytes + 5000, 40 << 20: 12345} {
		content := make([]byte, length)
		rand.Read(content)
		if _, err := source.WriteAt(content, offset); err != nil {
			t.Fatal(err)
		}
	}
	if err := copyExtents(t.Context(), source, target); err != nil {
		t.Fatal(err)
	}
	want, _ := os.ReadFile(source.Name())
	got, _ := os.ReadFile(target.Name())
	info, _ := target.Stat()
	if used := info.Sys().(*syscall.Stat_t).Blocks * 512; len(want) < 40<<20 || !bytes.Equal(got, want) || used > 16<<20 {
		t.Errorf("the copy has %d bytes of %d, or other ones, and takes %d", len(got), len(want), used)
	}
}
