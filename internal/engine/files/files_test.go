package files

import (
	"bytes"
	"context"
	"io"
	"testing"

	"ctrbox/internal/api"
	"ctrbox/internal/api/fault"
	"ctrbox/internal/guest/wire"
)

// oneFile is a workspace with a single file.
type oneFile []byte

func (f *oneFile) File(_ context.Context, op wire.FileOp, content io.Reader, sink io.Writer) (_ *wire.FileInfo, err error) {
	if op.Operation == "write" {
		*f, err = io.ReadAll(content)
	} else {
		_, err = io.Copy(sink, io.NewSectionReader(bytes.NewReader(*f), op.Offset, op.Limit))
	}
	return &wire.FileInfo{Size: int64(len(*f))}, err
}

func do(t *testing.T, file *oneFile, request api.FileRequest) (*api.FileResult, error) {
	request.Path = "file"
	call, err := Parse(request)
	if err != nil {
		return nil, err
	}
	return call.Do(t.Context(), file)
}

func TestPagesJoinUpWithoutSplittingACharacter(t *testing.T) {
	file := oneFile("aé€😀 and more")
	for limit := range int64(6) {
		got := ""
		for offset, more := int64(0), true; more; {
			page, err := do(t, &file, api.FileRequest{Operation: "read", Offset: offset, Limit: new(limit + 1)})
			if err != nil || page.Encoding != "utf8" {
				t.Fatalf("at %d: %+v, %v", offset, page, err)
			}
			got, offset, more = got+page.Data.(string), page.NextOffset, page.NextOffset > 0
		}
		if got != string(file) {
			t.Errorf("pages of %d bytes gave %q", limit+1, got)
		}
	}
}

func TestAPageOfEscapesStillFitsAReply(t *testing.T) {
	file := oneFile(bytes.Repeat([]byte{1}, 1<<20))
	page, err := do(t, &file, api.FileRequest{Operation: "read", Limit: new(int64(1 << 20))})
	if err != nil || api.ReplyBytes(page) > api.MaxReplyBytes || page.NextOffset != int64(len(page.Data.(string))) {
		t.Errorf("got a reply of %d bytes: %v", api.ReplyBytes(page), err)
	}
}

func TestBinaryDataTravelsInBase64HoweverItIsSpelt(t *testing.T) {
	for _, text := range []string{"/+8=", "_-8", "/+\n8=\n", "data:image/x;base64,/+8="} {
		var file oneFile
		if _, err := do(t, &file, api.FileRequest{Operation: "write", Encoding: "BASE-64", Content: &text}); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if page, err := do(t, &file, api.FileRequest{Operation: "read"}); err != nil || page.Data != "/+8=" || page.Encoding != "base64" {
			t.Errorf("%q came back as %+v: %v", text, page, err)
		}
		if _, err := do(t, &file, api.FileRequest{Operation: "read", Encoding: "utf-8"}); !fault.Is(err, fault.InvalidArgument) {
			t.Errorf("reading it as text gave %v", err)
		}
	}
}
